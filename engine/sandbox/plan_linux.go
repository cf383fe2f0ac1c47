package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/child"
	"vanzik.dev/mcp-gateway/schema"
)

// systemPaths are readable in every sandbox. /etc is not here whole: a gateway
// run as root owns its secrets, and others keep tokens there for all to read.
const systemPaths = `/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /gnu/store
	/etc/alternatives /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/ld-musl-*.path
	/etc/passwd /etc/group /etc/nsswitch.conf /etc/hosts /etc/host.conf /etc/services /etc/protocols
	/etc/localtime /etc/timezone /etc/locale.alias /etc/os-release /etc/debian_version /etc/mime.types /etc/fonts /etc/terminfo
	/etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/ca-certificates /etc/crypto-policies
	/etc/pki/ca-trust /etc/pki/tls/cert.pem /etc/pki/tls/certs/ca-bundle.crt /etc/pki/tls/openssl.cnf /var/lib/ca-certificates
	/etc/python3* /etc/java-* /etc/chromium.d
	/sys/devices/system/cpu /sys/kernel/mm/transparent_hugepage`

// grant is a path that the server may reach.
type grant struct {
	route
	write bool
	// setting is how the config names it, if it does.
	setting string
}

// makePlan works out what cmd will see of the filesystem, and its environment.
func makePlan(cmd *exec.Cmd, spec Spec) (*plan, error) {
	if spec.Config == nil || !filepath.IsAbs(spec.Home) {
		return nil, errors.New("it needs its settings and an absolute private home")
	}
	if err := os.MkdirAll(spec.Home, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create the server's private home: %w; set XDG_CACHE_HOME to a writable directory", err)
	}
	home := follow(spec.Home).real
	dir, err := filepath.Abs(cmd.Dir)
	if err != nil {
		return nil, err
	}
	dir = follow(dir).real
	hidden, err := hiddenRoutes(spec.Hidden, home)
	if err != nil {
		return nil, err
	}
	var hiddenPaths []string
	for _, h := range hidden {
		hiddenPaths = append(hiddenPaths, h.real)
	}
	grants, writable, err := configuredGrants(spec, cmd.Dir, home)
	if err != nil {
		return nil, err
	}
	needs := newRuntimeNeeds(cmd.Environ(), dir, grants, writable)
	if err := needs.command(cmd.Path, cmd.Args[1:]); err != nil {
		return nil, err
	}
	grants = slices.Concat(grants, needs.grants, systemGrants())
	for _, g := range grants {
		if g.setting != "" && withinAny(g.real, hiddenPaths) {
			return nil, fmt.Errorf("%s is part of the gateway's config or state, which no server may reach; move it elsewhere", g.setting)
		}
	}

	l := newLayout()
	l.grant(grants, hiddenPaths)
	l.mounts[home] = &mount{Kind: bindMount, Path: home, Write: true, Private: true}
	l.hide(hidden)
	if withinAny(dir, hiddenPaths) || within(dir, "/proc") {
		dir = home
	}
	l.provideDir(dir)
	env := append(confinedEnv(needs.env, home, l.tempDir()), needs.extraEnv...)
	return &plan{Mounts: l.sorted(), Guarded: l.guarded, Path: cmd.Path, Args: cmd.Args, Env: env, Dir: dir}, nil
}

// configuredGrants resolves the read and write lists, and returns with them the
// trees that the server can change.
func configuredGrants(spec Spec, cwd, home string) (grants []grant, writable []string, err error) {
	writable = []string{home}
	for i, written := range slices.Concat(spec.Config.Read, spec.Config.Write) {
		g := grant{setting: fmt.Sprintf("read path %q", written), write: i >= len(spec.Config.Read)}
		if g.write {
			g.setting = fmt.Sprintf("write path %q", written)
		}
		if g.route, err = configuredRoute(written, spec.Principal, cwd); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", g.setting, err)
		}
		if within(g.real, "/proc") || g.real == "/dev" || g.write && (g.real == "/" || within(g.real, "/sys")) {
			return nil, nil, fmt.Errorf("%s would open the system itself to the server; name a narrower path", g.setting)
		}
		if grants = append(grants, g); g.write {
			writable = append(writable, g.real)
		}
	}
	for _, g := range grants {
		// Otherwise a server could point the link anywhere, and exit to be started again.
		if at := g.linkWithin(writable); at != "" {
			return nil, nil, fmt.Errorf("%s goes through the link %s, which the server can change; check where it leads, and name that path instead", g.setting, at)
		}
	}
	return grants, writable, nil
}

func configuredRoute(written, principal, cwd string) (route, error) {
	// Rules spell a tree dir/**, and people carry that over.
	path, err := child.ExpandHome(schema.ExpandPrincipal(strings.TrimSuffix(written, "/**"), principal))
	if err != nil {
		return route{}, err
	}
	if !filepath.IsAbs(path) {
		if cwd == "" || path == "" {
			return route{}, errors.New("it is relative; write it in full, or give the upstream a cwd")
		}
		path = cwd + "/" + path
	}
	if strings.Contains(written, schema.PrincipalPlaceholder) && !exists(path) {
		if err := os.MkdirAll(path, 0o700); err != nil {
			return route{}, err
		}
	}
	r := follow(path)
	if errors.Is(r.err, fs.ErrNotExist) {
		return r, fmt.Errorf("%s does not exist; create it, or correct the path (it takes no wildcards)", r.real)
	}
	return r, r.err
}

func systemGrants() []grant {
	var grants []grant
	etc, _ := os.ReadDir("/etc")
	add := func(path string) {
		if r := follow(path); r.err == nil {
			grants = append(grants, grant{route: r})
		}
	}
	for pattern := range strings.FieldsSeq(systemPaths) {
		if !strings.Contains(pattern, "*") {
			add(pattern)
			continue
		}
		for _, entry := range etc {
			if path := "/etc/" + entry.Name(); schema.Match(pattern, path) {
				add(path)
			}
		}
	}
	return grants
}

// hiddenRoutes adds to paths the targets of their links, as when drop-ins live
// in a dotfiles repository, and the other servers' homes. Parents come first.
func hiddenRoutes(paths []string, home string) ([]route, error) {
	var routes []route
	if homes := filepath.Dir(home); filepath.Base(homes) == homesName {
		routes = append(routes, follow(homes))
	}
	for _, path := range paths {
		if path == "" {
			continue
		}
		path, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		r := follow(path)
		routes = append(routes, r)
		if r.err != nil || !r.mode.IsDir() {
			continue
		}
		entries, err := os.ReadDir(r.real)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.Type()&fs.ModeSymlink == 0 {
				continue
			}
			// A link to /dev/null is a common way to switch a drop-in off.
			if target := follow(filepath.Join(r.real, entry.Name())); target.mode&fs.ModeDevice == 0 {
				routes = append(routes, target)
			}
		}
	}
	slices.SortFunc(routes, func(a, b route) int { return cmp.Compare(a.real, b.real) })
	return routes, nil
}
