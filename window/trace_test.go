package window_test

import (
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

const traceID, spanID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"

func TestOnlyAValidTraceparentIsRead(t *testing.T) {
	const ids = "-" + traceID + "-" + spanID
	for text, want := range map[string]string{
		" 00" + ids + "-01\n": "00" + ids + "-01", "00" + ids + "-02": "00" + ids + "-00", "cc" + ids + "-03-more": "00" + ids + "-01",
		"00" + ids + "-01-more": "", "ff" + ids + "-01": "", "00" + ids: "", "00" + ids + "-0G": "", "00" + ids + "-0A": "",
		"00-" + traceID + "-0000000000000000-01": "", "": "",
	} {
		if got := window.ParseTraceparent(text); got.IsZero() != (want == "") || want != "" && got.String() != want {
			t.Errorf("%q gives %v", text, got)
		}
	}
}

func TestABlockDropsLinksSoThatItsStacksAddUp(t *testing.T) {
	agent, tool := windowtest.NewAgent(t, 1), window.Mark{Kind: window.KindTool, Name: "search"}
	call := func(id byte) *window.Window {
		span := window.TraceContext{Trace: [16]byte{1}, Span: [8]byte{id}, Sampled: true}
		w, err := window.Decode(agent.Idle(time.Second, func(w *window.Window) {
			builder := window.NewStackBuilder()
			builder.Add([]window.Frame{{Function: "python3"}}, 1, 5, tool, window.Mark{Kind: window.KindSpan, Name: span.String()})
			w.Stacks, w.Marks.Calls = builder.Profile(), []window.Call{{Mark: tool, Span: span}}
		}).Record)
		if err != nil || window.SpanOf(w.Stacks.Sample[0]) != span || w.Marks.Calls[0].Span != span {
			t.Fatalf("an original comes back as %+v: %v", w, err)
		}
		return w
	}
	block, err := window.Merge(call(1), call(2))
	if err != nil {
		t.Fatal(err)
	}
	if s := block.Stacks.Sample; len(s) != 1 || s[0].Value[window.ValueCPU] != 10 || len(s[0].Label) != 1 || block.Marks.Calls != nil {
		t.Errorf("the block has %v", block.Stacks)
	}
}
