package cgroup

import (
	"os"
	"testing"
	"testing/fstest"
)

func TestCPULimit(t *testing.T) {
	v1 := func(quota string) fstest.MapFS {
		return fstest.MapFS{"cpu/cpu.cfs_quota_us": {Data: []byte(quota)}, "cpu/cpu.cfs_period_us": {Data: []byte("100000\n")}}
	}
	for _, c := range []struct {
		files fstest.MapFS
		want  int
	}{
		{fstest.MapFS{"cpu.max": {Data: []byte("150000 100000\n")}}, 1500}, {fstest.MapFS{"cpu.max": {Data: []byte("max 100000\n")}}, 0},
		{v1("50000\n"), 500}, {v1("-1\n"), 0}, {fstest.MapFS{}, 0},
	} {
		dir := t.TempDir()
		if err := os.CopyFS(dir, c.files); err != nil {
			t.Fatal(err)
		}
		if got := CPULimit(dir); got != c.want {
			t.Errorf("%v gives %d, want %d", c.files, got, c.want)
		}
	}
}
