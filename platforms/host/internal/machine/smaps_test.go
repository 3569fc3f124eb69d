package machine

import (
	"strings"
	"testing"
)

func TestAMappingThatIsListedAgainReplacesItself(t *testing.T) {
	got, err := parseMappings(strings.NewReader(`1000-2000 rw-p 00000000 00:00 0
Pss: 4 kB
1000-3000 rw-p 00000000 00:00 0
Pss: 8 kB
3000-4000 ---p 00000000 00:00 0
`))
	if err != nil || len(got) != 2 || got[0].End != 0x3000 || got[0].PSS != 8<<10 {
		t.Errorf("got %+v, %v", got, err)
	}
}
