package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"vanzik.dev/mcp-gateway/schema"
)

func TestOnlyGrantedFilesAreReached(t *testing.T) {
	needSandbox(t)
	dir := tree(t, "docs/a", "docs2/b", "scratch/old", "secret", "one file")
	check(t, os.Symlink(dir+"/secret", dir+"/docs/out"))
	t.Setenv("HOME", dir)
	p := confinedProbe(t, Spec{Config: &schema.Sandbox{Read: []string{"~/docs/**", "~/one file"}, Write: []string{dir + "/scratch/"}}})

	contains(t, p.can("read", dir+"/docs/a"), "docs/a")
	p.can("read", dir+"/one file")
	p.can("write", dir+"/scratch/new")
	p.can("rename", dir+"/scratch/new", dir+"/scratch/old")
	saved, _ := os.ReadFile(dir + "/scratch/old")
	contains(t, string(saved), "from the server")

	p.can("symlink", dir+"/secret", dir+"/scratch/out")
	for _, name := range []string{"secret", "docs2/b", "docs/../secret", "docs/out", "scratch/out"} {
		p.cannot("read", dir+"/"+name)
	}
	for _, name := range []string{"docs/a", "docs/new", "one file", "new"} {
		p.cannot("write", dir+"/"+name)
	}
	p.cannot("remove", dir+"/docs/a")
	p.cannot("link", dir+"/docs/a", dir+"/scratch/alias")
	p.can("run", "cat", dir+"/docs/a")
	p.cannot("run", "cat", dir+"/secret")
}

func TestHomeAndTempArePrivate(t *testing.T) {
	needSandbox(t)
	cache := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", cache)
	ada, bob := HomeDir("/state", "fs", "ada"), HomeDir("/state", "fs", "bob")
	first := confinedProbe(t, Spec{Home: ada})
	first.can("write", first.can("env", "HOME")+"/kept")
	temp := first.can("env", "TMPDIR") + "/only-in-the-first-sandbox"
	first.can("write", temp)

	again := confinedProbe(t, Spec{Home: ada})
	again.can("read", ada+"/kept")
	again.cannot("read", temp)

	other := confinedProbe(t, Spec{Home: bob, Config: &schema.Sandbox{Write: []string{cache}}})
	other.can("write", bob+"/own")
	other.cannot("read", ada+"/kept")
}

func TestPrincipalGetsADirectoryOfTheirOwn(t *testing.T) {
	dir := tree(t, "bob/notes")
	p := confinedProbe(t, Spec{Principal: "ada", Config: &schema.Sandbox{Write: []string{dir + "/{{principal}}"}}})
	p.can("write", dir+"/ada/notes")
	p.cannot("read", dir+"/bob/notes")
}

func TestOtherProcessesAreOutOfSight(t *testing.T) {
	p := confinedProbe(t, Spec{})
	contains(t, p.can("read", "/proc/self/environ"), "ROLE=probe")
	p.cannot("read", "/proc/1/environ")
	if processes := regexp.MustCompile(`d \d+/`).FindAllString(p.can("list", "/proc"), -1); len(processes) != 2 {
		t.Errorf("want only the helper and the server, got %q", processes)
	}
	status := p.can("read", "/proc/self/status")
	for _, line := range []string{"CapEff:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"} {
		contains(t, status, line)
	}
}

func TestHiddenDirectoriesBeneathAGrant(t *testing.T) {
	needSandbox(t)
	for _, access := range []string{"read", "write"} {
		t.Run(access, func(t *testing.T) {
			dir := tree(t, "notes", ".config/gateway/10.yaml", ".config/other", "state/db", "dotfiles/20.yaml", "dotfiles/vimrc")
			check(t, os.Symlink(dir+"/dotfiles/20.yaml", dir+"/.config/gateway/20.yaml"))
			check(t, os.Symlink("state", dir+"/alias"))
			config := &schema.Sandbox{Read: []string{dir}}
			if access == "write" {
				config.Write = config.Read
			}
			p := confinedProbe(t, Spec{Config: config, Hidden: []string{dir + "/.config/gateway", dir + "/state"}})
			save(t, dir+"/state/later", "later")
			for _, name := range []string{"notes", ".config/other", "dotfiles/vimrc"} {
				p.can(access, dir+"/"+name)
			}
			for _, name := range []string{".config/gateway/10.yaml", ".config/gateway/99.yaml", "dotfiles/20.yaml", "state/db", "state/later", "alias/db"} {
				p.cannot("read", dir+"/"+name)
				p.cannot("write", dir+"/"+name)
			}
			for _, name := range []string{".config", ".config/gateway", "state", "dotfiles"} {
				p.cannot("rename", dir+"/"+name, dir+"/moved")
			}
			p.cannot("list", dir+"/state")
		})
	}
}

func TestHiddenFileStaysHiddenWhileItIsEdited(t *testing.T) {
	dir := tree(t, "gateway.yaml", "gateway.yaml~", "notes", "src/a")
	p := confinedProbe(t, Spec{Config: &schema.Sandbox{Write: []string{dir}}, Hidden: []string{dir + "/gateway.yaml", dir + "/absent/state"}})
	p.can("write", dir+"/src/new")
	p.cannot("symlink", "src", dir+"/absent")

	for _, name := range []string{"gateway.yaml", "notes"} {
		save(t, dir+"/sed123", "edited")
		check(t, os.Rename(dir+"/sed123", dir+"/"+name))
	}
	save(t, dir+"/.gateway.yaml.swp", "swap")
	save(t, dir+"/added", "added")
	eventually(t, "a new file shows", func() bool { _, ok := p.try("read", dir+"/added"); return ok })
	contains(t, p.can("read", dir+"/notes"), "edited")
	for _, name := range []string{"gateway.yaml", "gateway.yaml~", ".gateway.yaml.swp", "sed123"} {
		p.cannot("read", dir+"/"+name)
		p.cannot("write", dir+"/"+name)
	}
}

func TestReplacingAHiddenDirectoryEndsTheServer(t *testing.T) {
	dir := tree(t, "config/10.yaml")
	process, _ := confine(t, roleCommand("probe"), Spec{Config: &schema.Sandbox{Read: []string{dir}}, Hidden: []string{dir + "/config"}})
	check(t, os.Rename(dir+"/config", dir+"/config.old"))
	eventually(t, "the server ends", func() bool { return process.Err() != nil })
	contains(t, readToEnd(t, process.Stderr), "was replaced")
}

func TestBadPathsAreRefused(t *testing.T) {
	needSandbox(t)
	dir := tree(t, "state/db", "work/a", "elsewhere/b")
	check(t, os.Symlink(dir+"/elsewhere", dir+"/work/link"))
	for want, config := range map[string]schema.Sandbox{
		"does not exist":              {Read: []string{dir + "/missing"}},
		"it is relative":              {Read: []string{"docs"}},
		"config or state":             {Write: []string{dir + "/state/db"}},
		"name a narrower path":        {Read: []string{"/proc"}},
		"which the server can change": {Read: []string{dir + "/work/link"}, Write: []string{dir + "/work"}},
	} {
		_, err := Confine(roleCommand("probe"), Spec{Config: &config, Home: t.TempDir(), Hidden: []string{filepath.Join(dir, "state")}})
		contains(t, fmt.Sprint(err), want)
	}
}
