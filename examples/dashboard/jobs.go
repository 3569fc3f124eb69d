package main

import (
	"time"

	"github.com/sandprof/sandprof/internal/rig"
)

// job is one sandbox. Its provider only chooses the card that prices it.
type job struct {
	after                       time.Duration
	team, task, image, provider string
	place                       rig.Place
	// memory is a limit, which only runc enforces.
	memory int64
	// argv is a program, a script under examples, and its arguments.
	argv []string
}

const gib = 1 << 30

var (
	burst   = []string{"python3", "burst/burst.py"}
	session = []string{"sh", "session/session.sh"}
)

func agent(turns, modelSeconds string) []string {
	return []string{"python3", "agent/agent.py", turns, modelSeconds}
}

func bundle(rounds string) []string { return []string{"node", "bundle/bundle.cjs", rounds} }

// allJobs are spread out, so that two cores are enough and the charts have a shape.
var allJobs = []job{
	{0, "research", "browse", "python-3", "e2b", rig.Runc, 4 * gib, agent("30", "1")},
	{0, "evals", "answer", "python-3", "vercel", rig.Runc, 2 * gib, burst},
	{1 * time.Second, "research", "browse", "python-3", "modal", rig.Runsc, 0, agent("14", "1.5")},
	{3 * time.Second, "web", "bundle", "node", "cloudflare", rig.Runc, 1 * gib, bundle("12")},
	{6 * time.Second, "coding", "fix-tests", "python-dev", "daytona", rig.Runc, 4 * gib, session},
	{10 * time.Second, "support", "triage", "python-3", "agentcore", rig.Runc, 1 * gib, agent("6", "4")},
	{14 * time.Second, "evals", "answer", "python-3", "vercel", rig.Runsc, 0, burst},
	{17 * time.Second, "web", "bundle", "node", "e2b", rig.Runsc, 0, bundle("6")},
	{20 * time.Second, "coding", "review", "python-dev", "e2b", rig.Runc, 2 * gib, agent("8", "1.5")},
	{23 * time.Second, "evals", "answer", "python-3", "vercel", rig.Runc, 2 * gib, burst},
	{26 * time.Second, "evals", "answer", "python-3", "northflank", rig.Runc, 1 * gib, burst},
	{29 * time.Second, "web", "bundle", "node", "vercel", rig.Runc, 2 * gib, bundle("5")},
	{32 * time.Second, "evals", "answer", "python-3", "modal", rig.Runc, 1 * gib, burst},
	// This rollout goes astray, for the job's view to find.
	{34 * time.Second, "evals", "answer", "python-3", "vercel", rig.Runc, 2 * gib, agent("10", "1.5")},
}

var shortJobs = []job{
	{0, "research", "browse", "python-3", "e2b", rig.Runc, 4 * gib, agent("2", "0.1")},
	{0, "support", "triage", "python-3", "modal", rig.Runsc, 0, agent("1", "0.1")},
	{0, "web", "bundle", "node", "vercel", rig.Native, 0, bundle("1")},
}
