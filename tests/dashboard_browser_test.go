//go:build integration

package tests

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"vanzik.dev/mcp-gateway/tests/harness"
)

// browserTab is a page in headless Chromium. An exception or a breach of the content policy fails the test.
type browserTab struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, url string) browserTab {
	program, err := exec.LookPath("chromium")
	harness.Must(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.NoSandbox, chromedp.WSURLReadTimeout(harness.Patience),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true), chromedp.Flag("hide-scrollbars", true))
	ctx, cancel := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(cancel)
	return browserTab{t, ctx}.newTab(url)
}

func (b browserTab) newTab(url string) browserTab {
	ctx, cancel := chromedp.NewContext(b.ctx)
	var listener sync.WaitGroup
	b.t.Cleanup(func() {
		cancel()
		listener.Wait()
	})
	messages := chromedp.Console(ctx)
	listener.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.Source != "network" && (message.IsException() || message.Type == "error") {
				b.t.Errorf("the page reported: %s", message)
			}
		}
	})
	tab := browserTab{b.t, ctx}
	tab.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(url))
	return tab
}

func (b browserTab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	_, err := chromedp.Call(ctx, page.BringToFront, cdp.Empty{})
	harness.Must(b.t, err)
	harness.Must(b.t, chromedp.Do(ctx, steps...))
}

// eval returns a JavaScript expression's value, as a string.
func (b browserTab) eval(expression string) string {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[string]("String("+expression+")"))
	harness.Must(b.t, err)
	return value
}

// browserTexts is an expression for the text of every element that matches, one to a line.
func browserTexts(selector string) string {
	return "[...document.querySelectorAll(" + harness.Quote(selector) + ")].map(e => e.innerText).join('\\n')"
}

// see waits until the elements that match show all the parts.
func (b browserTab) see(selector string, parts ...string) {
	b.t.Helper()
	b.until(browserTexts(selector), func(text string) bool {
		for _, part := range parts {
			if !strings.Contains(text, part) {
				return false
			}
		}
		return true
	})
}

func (b browserTab) count(selector, want string) {
	b.t.Helper()
	b.until("document.querySelectorAll("+harness.Quote(selector)+").length", func(n string) bool { return n == want })
}

func (b browserTab) until(expression string, holds func(string) bool) {
	b.t.Helper()
	b.do()
	value, held := "", false
	defer func() {
		if !held {
			b.t.Logf("it was last %q", value)
		}
	}()
	harness.Eventually(b.t, expression, func() bool {
		value = b.eval(expression)
		held = holds(value)
		return held
	})
}

func (b browserTab) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b browserTab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b browserTab) enter(selector, text string) {
	b.t.Helper()
	b.do(chromedp.Focus(chromedp.CSS(selector)))
	b.eval("document.activeElement.select()")
	b.press(text)
}

// shoot saves the page in both colour schemes, if $MCP_GATEWAY_TEST_SCREENSHOTS names a directory.
func (b browserTab) shoot(name string) {
	dir := os.Getenv("MCP_GATEWAY_TEST_SCREENSHOTS")
	if dir == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		harness.Must(b.t, err)
		image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		harness.Must(b.t, err)
		harness.WriteFile(b.t, filepath.Join(dir, name+"-"+scheme+".png"), string(image))
	}
}
