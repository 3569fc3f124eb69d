package tier

import "testing"

func TestCRIUsCauseIsNotAHelpersStatus(t *testing.T) {
	const tried = "(00.000166) sockets: Done probing\n(00.000954) Error (criu/util.c:642): exited, status=1\n"
	const failed = "(00.009026) Error (criu/vdso.c:381): vdso: Unexpected rt vDSO area bounds\n(00.009028) Error (criu/vdso.c:613): vdso: Failed\n"
	for log, want := range map[string]string{"": "", tried: "", tried + failed: "vdso: Unexpected rt vDSO area bounds"} {
		if got := causeIn(log); got != want {
			t.Errorf("got %q, want %q, from:\n%s", got, want, log)
		}
	}
}
