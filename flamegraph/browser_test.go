package flamegraph_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/rig/browser"
)

// rowHeight is ROW_HEIGHT in chart.js.
const rowHeight = 20

// graphTab shows the graphs that are written to dir.
type graphTab struct {
	*browser.Tab
	dir string
}

func newGraphTab(t testing.TB) *graphTab {
	dir := t.TempDir()
	return &graphTab{browser.New(t, "file://"+dir), dir}
}

func (b *graphTab) open(graph *flamegraph.Graph, format flamegraph.Format) {
	b.T.Helper()
	path := filepath.Join(b.dir, fmt.Sprint(time.Now().UnixNano(), format.Extension()))
	b.Must(os.WriteFile(path, render(b.T, graph, flamegraph.Options{Format: format}), 0o600))
	b.Do(chromedp.Navigate("file://" + path))
	// The graph learns its width with the first frame, and keys cannot move among frames that have none.
	b.Eval("0")
	b.Eval("0")
}

// fillAt is an expression for the colour at a share of the chart's width, in a row, above its text.
func fillAt(share float64, row int) string {
	return fmt.Sprintf(`((canvas) => {
		const copy = new OffscreenCanvas(1, 1).getContext("2d");
		copy.drawImage(canvas, -Math.round(canvas.width * %f), -%d * devicePixelRatio);
		const [r, g, b, alpha] = copy.getImageData(0, 0, 1, 1).data;
		return alpha === 0 ? "none" : alpha < 255 ? "dimmed" : "#" + (1 << 24 | r << 16 | g << 8 | b).toString(16).slice(1);
	})(document.querySelector("canvas"))`, share, row*rowHeight+2)
}

// point moves the mouse to a share of the chart's width, in a row, and returns where that is.
func (b *graphTab) point(share float64, row int) (x, y float64) {
	b.T.Helper()
	left, top, width := b.Box("canvas")
	x, y = left+share*width, top+(float64(row)+0.5)*rowHeight
	b.Do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
	return x, y
}

func (b *graphTab) click(share float64, row int) {
	b.T.Helper()
	b.Do(chromedp.MouseClickXY(b.point(share, row)))
}
