package find

import (
	"cmp"
	"strconv"
	"strings"
	"unicode"

	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/platforms/host/internal/machine"
)

// Wasm is the tier of a WebAssembly runtime, which no guest can detect.
const Wasm platforms.Tier = "wasm"

// Cube is the provider whose shim holds a fork of Cloud Hypervisor.
const Cube = "cubesandbox"

// The parts of a sandbox, as people see them. A foreground runtime goes by its program's name.
const (
	Sentry    = "Sentry"
	Gofer     = "Gofer"
	Stubs     = "stubs"
	VMM       = "VMM"
	Shim      = "shim"
	Virtiofsd = "virtiofsd"
	Helpers   = "helpers"
	Kthreads  = "kernel threads"
	Runtime   = "runtime"
	// Guest is a container's process, which its cgroup accounts for.
	Guest = ""
)

// Sandbox is the processes of one sandbox. It ends with Main.
type Sandbox struct {
	// ID is unique among the living, and Name is what the runtime calls it. They differ only after a clash.
	ID, Name          string
	Tier              platforms.Tier
	Runtime, Provider string
	Main              *Member
	// Started is the earliest start of the members that it was found with.
	Started int64
	// Cgroup is nil unless it has one to itself.
	Cgroup *machine.Cgroup
	// Config is where its runtime keeps its OCI configuration.
	Config machine.Place
	// VMM names the program of a microVM's VMM, and Argv is what matters of that one's or the Sentry's arguments.
	VMM  string
	Argv []string
	// Joined is the machinery that was added since its reader last emptied it.
	Joined []*Member

	branch machine.Branch
	ended  bool
}

// Member is a process of a sandbox.
type Member struct {
	PID     int
	Started int64
	Part    string
	// Gone means that its pid may be another's by now.
	Gone bool
}

// found makes a sandbox whose main process is p.
func (f *Finder) found(p *process, part string, s *Sandbox) *Sandbox {
	const longestID = 128
	s.Started, s.Name = p.Started, strings.Clone(s.Name)
	s.ID = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '_'
		}
		return r
	}, s.Name[:min(len(s.Name), longestID)])
	if holder := f.byID[s.ID]; s.ID == "" || holder != nil && f.Alive(holder) {
		s.ID = cmp.Or(s.ID, s.Runtime) + "-" + strconv.Itoa(p.PID)
	}
	f.byID[s.ID] = s
	f.news.Sandboxes = append(f.news.Sandboxes, s)
	f.join(p, s, part)
	s.Main = p.member
	return s
}

func (f *Finder) join(p *process, s *Sandbox, part string) {
	p.owner, p.member = s, &Member{PID: p.PID, Started: p.Started, Part: part}
	p.claim.argv = nil
	delete(f.unsettled, p)
	if part != Guest {
		s.Joined = append(s.Joined, p.member)
	}
	f.news.Arrivals = append(f.news.Arrivals, Arrival{s, p.PID})
}

// Alive reports whether a sandbox's main process still runs.
func (f *Finder) Alive(s *Sandbox) bool {
	now, err := f.view.Process(s.Main.PID)
	return !s.Main.Gone && err == nil && !now.Dead && now.Started == s.Main.Started
}

// End forgets a sandbox.
func (f *Finder) End(s *Sandbox) {
	s.ended = true
	if f.byID[s.ID] == s {
		delete(f.byID, s.ID)
	}
	if f.byBranch[s.branch] == s {
		delete(f.byBranch, s.branch)
	}
	delete(f.goferless, s)
}

// Named returns the newest sandbox with an id, or nil.
func (f *Finder) Named(id string) *Sandbox { return f.byID[id] }
