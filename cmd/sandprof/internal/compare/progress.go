package compare

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

// progress redraws one line of a terminal. A nil one draws nothing.
type progress struct {
	out            io.Writer
	columns, total int
	began          time.Time

	mu    sync.Mutex
	timer *time.Timer
	done  int
	doing string
}

const clearLine = "\r\x1b[K"

func showProgress(out io.Writer, columns, total int) *progress {
	if out == nil {
		return nil
	}
	p := &progress{out: out, columns: columns, total: total, began: time.Now()}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(time.Second, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.timer != nil {
			p.draw()
			p.timer.Reset(time.Second)
		}
	})
	return p
}

func (p *progress) begin(name, phase string, round, rounds int) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.doing = name + ": " + phase; rounds > 1 {
		p.doing += fmt.Sprintf(", round %d of %d", round+1, rounds)
	}
	p.draw()
}

func (p *progress) advance() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done++
}

func (p *progress) draw() {
	const width = 24
	filled, seconds := width*p.done/p.total, int(time.Since(p.began).Seconds())
	line := []rune(fmt.Sprintf("%s%s %3d%%  %d:%02d  %s",
		strings.Repeat("█", filled), strings.Repeat("░", width-filled), 100*p.done/p.total, seconds/60, seconds%60, p.doing))
	// A line that wrapped could not be cleared.
	fmt.Fprint(p.out, clearLine, string(line[:min(len(line), max(p.columns-1, 0))]))
}

func (p *progress) close() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer.Stop()
	p.timer = nil
	fmt.Fprint(p.out, clearLine)
}
