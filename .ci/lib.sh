# shellcheck shell=bash
# What the scripts beside this one share. Sourcing it moves to the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
tools=$PWD/.tools

fail() {
	echo "$0: $*" >&2
	exit 1
}

# retry is for downloads only. A failed test is never run again.
retry() {
	local pause
	for pause in 5 20 60; do
		"$@" && return
		echo "$0: $1 failed; trying again in ${pause}s" >&2
		sleep "$pause"
	done
	"$@"
}

# conda_tool PACKAGE VERSION PROGRAM puts PROGRAM on PATH at that version, installing it under .tools if it is not there.
conda_tool() {
	local package=$1 version=$2 program=$3 prefix=$tools/$1-$2
	[[ $("$program" --version 2>/dev/null) =~ (^|[ v])$version([^0-9]|$) ]] && return
	if ! "$prefix/bin/$program" --version >/dev/null 2>&1; then
		command -v micromamba >/dev/null || fail "needs $package $version on PATH, or micromamba to install it"
		retry conda_create "$prefix" "$package=$version"
	fi
	PATH=$prefix/bin:$PATH
	hash -r
}

conda_create() {
	rm -rf "$1"
	micromamba create --quiet --yes --prefix "$1" --channel conda-forge "$2"
}

# go_tool PACKAGE VERSION builds a Go program under .tools and puts it on PATH. A linter reads only the Go version that built it, or older.
go_tool() {
	local program=${1##*/} prefix
	prefix=$tools/$program-$2-$(go env GOVERSION)
	[[ -x $prefix/$program ]] || retry env GOBIN="$prefix" go install "$1@v$2"
	PATH=$prefix:$PATH
	hash -r
}

# debian_tools PROGRAM=PACKAGE... installs the package of each program that is missing.
debian_tools() {
	local pair missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
	PATH=$PATH:/usr/sbin:/sbin
	for pair; do
		command -v "${pair%=*}" >/dev/null || missing+=("${pair#*=}")
	done
	[[ ${#missing[@]} -gt 0 ]] || return 0
	command -v apt-get >/dev/null || fail "needs these programs on PATH, given as program=Debian package: $*"
	[[ $EUID == 0 ]] || apt=(sudo "${apt[@]}")
	echo "installing ${missing[*]}"
	retry "${apt[@]}" update
	retry "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null
}

# npm_packages installs exactly what .ci/npm/package-lock.json names, and runs none of its install scripts.
npm_packages() {
	local dir=$tools/npm
	export MCP_GATEWAY_TEST_NODE_MODULES=$dir/node_modules
	cmp -s .ci/npm/package-lock.json "$dir/installed.json" && return
	mkdir -p "$dir"
	cp .ci/npm/package.json .ci/npm/package-lock.json "$dir"
	retry npm ci --prefix "$dir" --ignore-scripts --no-audit --no-fund --loglevel error
	cp .ci/npm/package-lock.json "$dir/installed.json"
}
