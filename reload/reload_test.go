package reload

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
	"go.uber.org/goleak"

	"vanzik.dev/mcp-gateway/schema"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// eventsOnly never polls, so a test that passes with it was driven by file events.
var eventsOnly = timing{settle: 15 * time.Millisecond, grace: time.Second, poll: time.Hour, blindPoll: 20 * time.Millisecond}

// rig is a watched directory. Each outcome is "apply" with the denied patterns, or "reject" with the error.
type rig struct {
	testing.TB
	root     string
	source   schema.Source
	loaded   *schema.Config
	outcomes chan string
	force    chan os.Signal
}

func newRig(t testing.TB) *rig {
	if t, ok := t.(*testing.T); ok {
		t.Parallel()
	}
	root := t.TempDir()
	return &rig{TB: t, root: root, source: schema.Source{Path: filepath.Join(root, "d")}, outcomes: make(chan string, 1000), force: make(chan os.Signal)}
}

func deny(pattern string) string {
	return fmt.Sprintf("rules:\n  - scope: mcp_tool\n    deny:\n      - %q\n", pattern)
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.root, name) }

func (r *rig) write(name, content string) {
	r.Helper()
	r.must(os.MkdirAll(filepath.Dir(r.path(name)), 0o700))
	r.must(os.WriteFile(r.path(name), []byte(content), 0o600))
}

func (r *rig) link(name, target string) {
	r.Helper()
	r.must(os.MkdirAll(filepath.Dir(r.path(name)), 0o700))
	r.must(os.Symlink(target, r.path(name+"_tmp")))
	r.must(os.Rename(r.path(name+"_tmp"), r.path(name)))
}

func (r *rig) load() {
	r.Helper()
	config, diags := schema.Load(r.source)
	r.must(diags.Err())
	r.loaded = config
}

func (r *rig) run(watch func(context.Context, Options)) {
	if r.loaded == nil {
		r.load()
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	r.Cleanup(func() { cancel(); <-done })
	go func() {
		defer close(done)
		watch(ctx, Options{
			Source: r.source, Loaded: r.loaded, Force: r.force, Log: slog.New(slog.DiscardHandler),
			Reject: func(err error) { r.outcomes <- "reject " + err.Error() },
			Apply: func(c *schema.Config, _ schema.Diagnostics) error {
				outcome := "apply"
				for _, set := range c.Rules {
					for _, rule := range set.Deny {
						outcome += " " + rule.Pattern[0].Value
					}
				}
				if strings.Contains(outcome, "uncompilable") {
					return errors.New("does not compile")
				}
				r.outcomes <- outcome
				return nil
			},
		})
	}()
}

// start returns once the watcher is watching.
func (r *rig) start() {
	r.run(func(ctx context.Context, options Options) {
		events := &notifier{log: options.Log}
		events.open()
		defer events.close()
		watch(ctx, options, events, eventsOnly)
	})
	r.force <- syscall.SIGHUP
	r.next()
}

func (r *rig) next() string {
	r.Helper()
	select {
	case outcome := <-r.outcomes:
		return outcome
	case <-time.After(20 * time.Second):
		r.Fatal("nothing was applied or rejected")
		return ""
	}
}

func (r *rig) expect(want string) {
	r.Helper()
	if got := r.next(); got != want {
		r.Fatalf("got %q, want %q", got, want)
	}
}

func (r *rig) expectRejection(part string) {
	r.Helper()
	if got := r.next(); !strings.HasPrefix(got, "reject") || !strings.Contains(got, part) {
		r.Fatalf("got %q, want a rejection with %q", got, part)
	}
}

// pause gives the watcher time to do the wrong thing, which the next expectation then meets.
func pause() { time.Sleep(100 * time.Millisecond) }

func TestEditsAndNewFilesApply(t *testing.T) {
	r := newRig(t)
	r.write("d/a.yaml", deny("a"))
	r.start()
	r.write("d/a.yaml", deny("a2"))
	r.expect("apply a2")
	r.write("d/B.YML", deny("b"))
	r.expect("apply b a2")
}

func TestSameContentAndOtherFilesDoNotApply(t *testing.T) {
	r := newRig(t)
	r.write("d/a.yaml", deny("a"))
	r.start()
	r.write("d/a.yaml", deny("a"))
	for _, name := range []string{".a.yaml.swp", "a.yaml~", ".#a.yaml", "#a.yaml#", "notes.txt"} {
		r.write("d/"+name, "{")
	}
	pause()
	r.write("d/a.yaml", deny("a2"))
	r.expect("apply a2")
}

func TestSavesNeverLoosenPolicy(t *testing.T) {
	for name, interrupt := range map[string]func(*rig){
		"renamed away": func(r *rig) { r.must(os.Rename(r.path("d/a.yaml"), r.path("d/a.yaml~"))) },
		"deleted":      func(r *rig) { r.must(os.Remove(r.path("d/a.yaml"))) },
		"truncated":    func(r *rig) { r.write("d/a.yaml", "") },
		"blank":        func(r *rig) { r.write("d/a.yaml", "\ufeff\r\n") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.write("d/a.yaml", deny("a"))
			r.write("d/b.yaml", deny("b"))
			r.start()
			interrupt(r)
			r.write("d/b.yaml", deny("b2"))
			r.force <- syscall.SIGHUP
			pause()
			r.write("d/.tmp", deny("a2"))
			r.must(os.Rename(r.path("d/.tmp"), r.path("d/a.yaml")))
			r.expect("apply a2 b2")
		})
	}
}

func TestHalfWrittenFileWaitsForItsWriter(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells who has a file open")
	}
	r := newRig(t)
	r.write("d/a.yaml", deny("a")+"      - b\n")
	r.start()
	file, err := os.Create(r.path("d/a.yaml"))
	r.must(err)
	_, err = file.WriteString(deny("a"))
	r.must(err)
	pause()
	_, err = file.WriteString("      - c\n")
	r.must(errors.Join(err, file.Close()))
	r.expect("apply a c")
}

func TestRemovalCountsAfterTheGracePeriod(t *testing.T) {
	r := newRig(t)
	r.write("d/a.yaml", deny("a"))
	r.write("d/b.yaml", deny("b"))
	r.write("d/c.yaml", deny("c"))
	r.start()
	removed := time.Now()
	r.must(os.Remove(r.path("d/a.yaml")))
	r.write("d/b.yaml", "")
	r.expect("apply c")
	if waited := time.Since(removed); waited < time.Second {
		t.Errorf("the removal counted after only %v", waited)
	}
}

func TestBrokenContentIsRejectedOnceAndUndoingItApplies(t *testing.T) {
	r := newRig(t)
	r.write("d/a.yaml", deny("a"))
	r.start()
	r.write("d/a.yaml", "rulez: []\n")
	r.expectRejection("a.yaml:1:1")
	r.write("d/a.yaml", "rulez: []\n")
	pause()
	r.write("d/a.yaml", deny("uncompilable"))
	r.expectRejection("does not compile")
	r.write("d/a.yaml", deny("a"))
	r.expect("apply a")
}

func TestDirectoryDeletedAndRecreated(t *testing.T) {
	r := newRig(t)
	r.source.Path = r.path("x/y/d")
	r.write("x/y/d/a.yaml", deny("a"))
	r.start()
	r.must(os.RemoveAll(r.path("x/y/d")))
	r.write("x/y/d/a.yaml", deny("at once"))
	r.expect("apply at once")
	r.must(os.RemoveAll(r.path("x")))
	r.expectRejection("there is no config here")
	r.write("staged/y/d/a.yaml", deny("later"))
	r.must(os.Rename(r.path("staged"), r.path("x")))
	r.expect("apply later")
	r.write("x/y/d/a.yaml", deny("still watched"))
	r.expect("apply still watched")
}

func TestConfigMapSwap(t *testing.T) {
	for _, path := range []string{"d", "d/a.yaml"} {
		t.Run(path, func(t *testing.T) {
			r := newRig(t)
			r.source.Path = r.path(path)
			r.write("d/..v0/a.yaml", deny("v0"))
			r.link("d/..data", "..v0")
			r.link("d/a.yaml", "..data/a.yaml")
			r.start()
			for i := 1; i <= 3; i++ {
				version := fmt.Sprint("v", i)
				r.write("d/.."+version+"/a.yaml", deny(version))
				r.link("d/..data", ".."+version)
				r.must(os.RemoveAll(r.path(fmt.Sprint("d/..v", i-1))))
				r.expect("apply " + version)
			}
		})
	}
}

func TestLinks(t *testing.T) {
	r := newRig(t)
	r.source.Path = r.path("current/d")
	r.write("dotfiles/policy", deny("a"))
	r.link("one/d/a.yaml", r.path("dotfiles/policy"))
	r.link("current", "one")
	r.start()
	r.write("dotfiles/policy", deny("through the link"))
	r.expect("apply through the link")
	r.write("two/d/a.yaml", deny("next release"))
	r.link("current", "two")
	r.expect("apply next release")
	r.write("two/d/a.yaml", deny("edited"))
	r.expect("apply edited")
	r.write("dotfiles/moved", deny("edited"))
	r.link("two/d/a.yaml", r.path("dotfiles/moved"))
	r.expect("apply edited") // the same content, but another file to guard
}

func TestPolicyFlagIsWatched(t *testing.T) {
	r := newRig(t)
	r.source = schema.Source{Flags: schema.Flags{Policy: r.path("policy.yaml"), Upstreams: []string{"fs:server"}}}
	r.write("policy.yaml", deny("a"))
	r.start()
	r.write("policy.yaml", deny("b"))
	r.expect("apply b")
}

func TestEnvFileIsWatched(t *testing.T) {
	r := newRig(t)
	r.write("d/a.yaml", deny("a"))
	r.start()
	r.write("d/a.yaml", "gateway: {env_file: ../private/env}\n"+deny("${RELOAD_TEST_PATTERN}"))
	r.expectRejection("is not set")
	r.write("private/.tmp", "RELOAD_TEST_PATTERN=one\n")
	r.must(os.Rename(r.path("private/.tmp"), r.path("private/env")))
	r.expect("apply one")
	r.write("private/env", "")
	pause()
	r.write("private/env", "RELOAD_TEST_PATTERN=two\n")
	r.expect("apply two")
}

func TestRemovingAPrincipalIsNeverHeldUp(t *testing.T) {
	r := newRig(t)
	r.write("d/a.yaml", "rules: [{scope: mcp_tool, principals: [joan], deny: [a]}]")
	r.write("d/b.yaml", "principals: {joan: {claims: 'true'}, john: {claims: 'true'}}")
	r.start()
	r.write("d/b.yaml", "principals: {john: {claims: 'true'}}")
	r.expect("apply a")
	r.force <- syscall.SIGHUP
	r.expect("apply a")
}

func TestEditBetweenLoadAndWatch(t *testing.T) {
	r := newRig(t)
	r.write("d/a.yaml", deny("a"))
	r.load()
	r.write("d/a.yaml", deny("b"))
	r.run(Watch)
	r.expect("apply b")
}

func TestPollingWithoutEvents(t *testing.T) {
	r := newRig(t)
	r.write("d/a.yaml", deny("a"))
	r.run(func(ctx context.Context, options Options) { watch(ctx, options, &notifier{blind: true}, eventsOnly) })
	pause()
	r.write("d/a.yaml", deny("b"))
	r.expect("apply b")
}

func TestOverflowReadsAgain(t *testing.T) {
	r := newRig(t)
	r.write("d/a.yaml", deny("a"))
	failures := make(chan error)
	r.run(func(ctx context.Context, options Options) {
		watch(ctx, options, &notifier{failures: failures}, eventsOnly)
	})
	pause()
	r.write("d/a.yaml", deny("b"))
	failures <- fsnotify.ErrEventOverflow
	r.expect("apply b")
}

func BenchmarkSaveToApply(b *testing.B) {
	for _, files := range []int{1, 200} {
		b.Run(fmt.Sprint(files, " files"), func(b *testing.B) {
			r := newRig(b)
			for i := range files {
				r.write(fmt.Sprintf("d/%d.yaml", i), deny("a"))
			}
			r.run(Watch)
			for i := 0; b.Loop(); i++ {
				r.write("d/0.yaml", deny(fmt.Sprint(i)))
				r.next()
			}
		})
	}
}
