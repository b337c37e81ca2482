package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
)

type browser struct{ ctx context.Context }

// startBrowser starts a headless Chromium that reaches for nothing by itself.
func startBrowser(t testing.TB) browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("MUSTER_TEST_TOOLS") == "required" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("the web page is tested in chromium, which is not on PATH")
	}
	home := t.TempDir()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 1000),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Env("HOME="+home, "TZ=UTC"))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, cancel := chromedp.NewContext(allocator)
	t.Cleanup(cancel)
	t.Cleanup(func() { _ = chromedp.Cancel(ctx) }) // gently, so that it has stopped writing when its home is removed
	must(t, chromedp.Do(ctx))
	return browser{ctx}
}

// A tab shows the page of one link. When its test ends, it must have asked nothing of another origin, and have logged nothing.
type tab struct {
	t   testing.TB
	ctx context.Context

	mu       sync.Mutex
	requests []string
	// finished lists the answers that have come whole.
	finished []network.RequestID
	logged   []string
	// outage excuses the lines that the browser logs for failed requests.
	outage bool
}

func openTab(t testing.TB, in browser, link string) *tab {
	t.Helper()
	ctx, cancel := chromedp.NewContext(in.ctx, chromedp.WithNewWindow(true)) // a tab behind another would be hidden
	b := &tab{t: t, ctx: ctx}
	must(t, chromedp.Listen(ctx, b.note))
	console := chromedp.Console(ctx)
	go func() {
		for m, err := range console {
			b.mu.Lock()
			if err == nil && (m.Source != "network" || !b.outage) {
				b.logged = append(b.logged, fmt.Sprint(m, " at ", m.URL))
			}
			b.mu.Unlock()
		}
	}()
	t.Cleanup(func() {
		defer cancel()
		origin, _, _ := strings.Cut(link, "?")
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, request := range b.requests {
			if !strings.HasPrefix(request, "GET "+origin) && !strings.HasPrefix(request, "GET data:") { // the browser's own icon of a calendar
				t.Errorf("the page has sent %s", request)
			}
		}
		if len(b.logged) > 0 {
			t.Errorf("the console has:\n%s", strings.Join(b.logged, "\n"))
		}
	})
	b.do(chromedp.Navigate(link))
	return b
}

func (b *tab) note(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		b.requests = append(b.requests, e.Request.Method+" "+e.Request.URL)
	case *network.EventLoadingFinished:
		b.finished = append(b.finished, e.RequestID)
	}
}

func (b *tab) expectOutage() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.outage = true
}

// everythingReceived joins the bodies of all answers since the page was loaded.
func (b *tab) everythingReceived() string {
	b.t.Helper()
	b.mu.Lock()
	ids := slices.Clone(b.finished)
	b.mu.Unlock()
	var all []byte
	for _, id := range ids {
		answer, err := chromedp.Call(b.ctx, network.GetResponseBody, network.GetResponseBodyParams{RequestID: id})
		must(b.t, err)
		all = append(all, answer.Body...)
	}
	return string(all)
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	must(b.t, chromedp.Do(ctx, steps...))
}

// evaluate runs JavaScript, in which each %s stands for a quoted argument.
func evaluate[T any](b *tab, script string, args ...string) T {
	b.t.Helper()
	quoted := make([]any, len(args))
	for i, arg := range args {
		quoted[i], _ = json.Marshal(arg) // any text can be
	}
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(script, quoted...), chromedp.EvalAwaitPromise))
	must(b.t, err)
	return result
}

func (b *tab) show(view string) {
	b.t.Helper()
	evaluate[string](b, `location.hash = %s`, "#/"+view)
}

// text is what can be read in all that a selector matches, with single spaces.
func (b *tab) text(selector string) string {
	b.t.Helper()
	return strings.Join(strings.Fields(evaluate[string](b, `[...document.querySelectorAll(%s)].map(e => e.innerText).join(' ')`, selector)), " ")
}

func (b *tab) count(selector string) int {
	b.t.Helper()
	return evaluate[int](b, `document.querySelectorAll(%s).length`, selector)
}

func (b *tab) until(what string, holds func() bool) {
	b.t.Helper()
	poll := time.NewTicker(50 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(patience); !holds(); <-poll.C {
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting until %s; the page has: %s", what, b.text("body"))
		}
	}
}

// shows waits until all of some texts can be read in what a selector matches.
func (b *tab) shows(selector string, texts ...string) {
	b.t.Helper()
	b.until(fmt.Sprintf("%s shows %q", selector, texts), func() bool {
		got := b.text(selector)
		return b.count(selector) > 0 && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(got, text) })
	})
}

// lists waits until the elements that have a data attribute have just these values, in this order.
func (b *tab) lists(attribute string, values ...string) {
	b.t.Helper()
	b.until(fmt.Sprintf("data-%s is %q", attribute, values), func() bool {
		return slices.Equal(values, evaluate[[]string](b, `[...document.querySelectorAll(%s)].map(e => e.dataset[%s])`, "[data-"+attribute+"]", attribute))
	})
}

func (b *tab) middle(selector string) (x, y float64) {
	b.t.Helper()
	b.shows(selector)
	at := evaluate[[]float64](b, `{
		const e = document.querySelector(%s);
		e.scrollIntoView({block: 'nearest'});
		const r = e.getBoundingClientRect();
		[r.x + r.width / 2, r.y + r.height / 2]
	}`, selector)
	return at[0], at[1]
}

func (b *tab) hover(selector string) {
	b.t.Helper()
	x, y := b.middle(selector)
	b.do(chromedp.MouseEvent("mouseMoved", x, y))
}

func (b *tab) click(selector string) {
	b.t.Helper()
	b.do(chromedp.MouseClickXY(b.middle(selector)))
}

// choose sets a field as its pop-up would, which a headless browser does not show.
func (b *tab) choose(name, value string) {
	b.t.Helper()
	b.shows("[name=" + name + "]")
	equal(b.t, "the choice of "+name, value, evaluate[string](b, `{
		const e = document.querySelector(%s);
		e.value = %s;
		e.dispatchEvent(new Event('change'));
		e.value
	}`, "[name="+name+"]", value))
}
