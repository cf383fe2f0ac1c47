package main

import (
	"fmt"
	"io"
	"time"
)

// progressLine shows, on a terminal, how far a long read has come.
type progressLine struct {
	out   io.Writer // nil unless it is a terminal
	label string
	next  time.Time
	shown bool
}

// progressEvery is also how long a command runs before it shows any.
const progressEvery = 100 * time.Millisecond

func (a *app) newProgress(label string) *progressLine {
	p := &progressLine{label: label, next: time.Now().Add(progressEvery)}
	if isTerminal(a.stderr) {
		p.out = a.stderr
	}
	return p
}

func (p *progressLine) update(done, total int64) {
	if now := time.Now(); p.out != nil && total > 0 && now.After(p.next) {
		fmt.Fprintf(p.out, "\r%s: %3d%% of %d MB", p.label, 100*done/total, total/1e6)
		p.next, p.shown = now.Add(progressEvery), true
	}
}

// clear makes room for other output.
func (p *progressLine) clear() {
	if p.shown {
		fmt.Fprintf(p.out, "\r%*s\r", len(p.label)+24, "")
		p.shown = false
	}
}
