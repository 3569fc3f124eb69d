package goprofile

import (
	"bytes"
	"io"
	"runtime/pprof"
	"testing"
)

func TestNothingStartsWithoutAnAgent(t *testing.T) {
	for _, address := range []string{"none", "@sandprof/nobody"} {
		if t.Setenv("SANDPROF_AGENT", address); findAgent() != nil {
			t.Errorf("an agent was found at %s", address)
		}
	}
}

func TestTheProgramsOwnProfileIsNeverStopped(t *testing.T) {
	Stop()
	var p profiler
	if p.startCPU(); p.cpu == nil {
		t.Skip("the tests are being profiled")
	}
	pprof.StopCPUProfile()
	var own bytes.Buffer
	if err := pprof.StartCPUProfile(&own); err != nil {
		t.Fatal(err)
	}
	defer pprof.StopCPUProfile()
	ended := p.endCPU()
	if p.startCPU(); ended != nil || p.cpu != nil || pprof.StartCPUProfile(io.Discard) == nil {
		t.Error("it took the profiler back")
	}
}
