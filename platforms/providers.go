package platforms

import (
	"cmp"
	"io/fs"
	"slices"
	"strings"
	"time"
)

// Provider is a service that runs sandboxes, with its defaults. The zero value is none.
type Provider struct {
	Name string
	// Tier is set if it has only one, and a guest may not be able to tell.
	Tier Tier
	// IdleWindow is how long a sandbox may idle before it is frozen, and Lifetime
	// how long it lives whatever it does. Either is 0 where there is no such limit.
	IdleWindow, Lifetime time.Duration
	// BlocksPrivate means that no private, link-local or loopback address outside the sandbox can be reached.
	BlocksPrivate bool
	// Egress says how to let traffic out, and CAFile is where it keeps the CA with which it intercepts TLS.
	Egress, CAFile string

	// Any one of signs tells it. A sign is words that must all hold: /FILE, VARIABLE, VARIABLE=VALUE or !RUNTIME.
	signs []string
	// The file is preferred, since it follows a sandbox that is made from a snapshot.
	idFile, idVariable string
	// sharedID means that the id names a service, which may have several replicas.
	sharedID bool
}

// providers is in the order in which signs are tried.
var providers = []Provider{
	{
		Name: "e2b", Tier: MicroVM, Lifetime: 5 * time.Minute, BlocksPrivate: true, Egress: "name the host in allowOut",
		// CubeSandbox runs the same guest daemon, on another VMM.
		signs:  []string{"/.e2b", "/run/e2b/.E2B_SANDBOX !" + CloudHypervisor, "E2B_SANDBOX=true !" + CloudHypervisor},
		idFile: "/run/e2b/.E2B_SANDBOX_ID", idVariable: "E2B_SANDBOX_ID",
	},
	{
		Name: "daytona", IdleWindow: 15 * time.Minute, Egress: "name the host in domainAllowList, which needs tier 3",
		signs: []string{"DAYTONA_SANDBOX_SNAPSHOT", "DAYTONA_SANDBOX_USER", "DAYTONA_SANDBOX_ID"}, idVariable: "DAYTONA_SANDBOX_ID",
	},
	{
		Name: "modal", Lifetime: 5 * time.Minute, Egress: "allow the host in the sandbox's outbound policy",
		signs: []string{"MODAL_TASK_ID", "MODAL_SANDBOX_ID"}, idVariable: "MODAL_SANDBOX_ID",
	},
	{
		Name: "vercel", Tier: MicroVM, Lifetime: 5 * time.Minute, Egress: "allow the host in networkPolicy",
		signs: []string{"/vercel/sandbox HOME=/home/vercel-sandbox"},
	},
	{
		Name: "cloudflare", Tier: MicroVM, IdleWindow: 10 * time.Minute, Egress: "set enableInternet, or allow the host",
		CAFile: "/etc/cloudflare/certs/cloudflare-containers-ca.crt",
		signs:  []string{"CLOUDFLARE_APPLICATION_ID", "CLOUDFLARE_DURABLE_OBJECT_ID"}, idVariable: "CLOUDFLARE_DURABLE_OBJECT_ID",
	},
	{Name: "northflank", signs: []string{"NF_PROJECT_ID NF_OBJECT_ID"}, idVariable: "NF_OBJECT_ID", sharedID: true},
	{
		Name: "blaxel", Tier: MicroVM, IdleWindow: 15 * time.Second, Egress: "allow the domain in the sandbox's proxy",
		signs: []string{"BL_WORKSPACE BL_NAME", "/bl/metadata"}, idVariable: "BL_NAME",
	},
	{Name: "agentcore", Tier: MicroVM, IdleWindow: 15 * time.Minute, Lifetime: 8 * time.Hour},
	{Name: "agent-sandbox", BlocksPrivate: true, Egress: "allow the address in the template's network policy"},
	{Name: "cubesandbox", Tier: MicroVM, IdleWindow: 5 * time.Minute, BlocksPrivate: true, Egress: "name the host in allow_out"},
	{
		Name: "opensandbox", Egress: "add an egress rule for the domain", CAFile: "/opt/opensandbox/mitmproxy-ca-cert.pem",
		signs: []string{"/opt/opensandbox/execd", "/opt/opensandbox/bootstrap.sh"}, idVariable: "OPENSANDBOX_ID",
	},
	{
		Name: "sprites", Tier: MicroVM, IdleWindow: 30 * time.Second, BlocksPrivate: true, Egress: "add the domain to the DNS allow-list",
		signs: []string{"/.sprite/api.sock"},
	},
	{Name: "fly", Tier: MicroVM, signs: []string{"FLY_APP_NAME FLY_REGION", "FLY_MACHINE_ID"}, idVariable: "FLY_MACHINE_ID"},
}

// Providers returns all that are known.
func Providers() []Provider { return slices.Clone(providers) }

// ProviderNamed returns the zero value for a name that is not known.
func ProviderNamed(name string) Provider {
	if at := slices.IndexFunc(providers, func(p Provider) bool { return p.Name == name }); at >= 0 {
		return providers[at]
	}
	return Provider{}
}

// DetectProvider returns the provider of a sandbox with that runtime, if any shows, and the sign that told.
func DetectProvider(root fs.FS, getenv func(string) string, runtime string) (_ Provider, sign string) {
	fails := func(word string) bool {
		switch word[0] {
		case '!':
			return word[1:] == runtime
		case '/':
			return !exists(root, word[1:])
		default:
			variable, value, hasValue := strings.Cut(word, "=")
			return getenv(variable) == "" || hasValue && getenv(variable) != value
		}
	}
	for _, p := range providers {
		for _, sign := range p.signs {
			if !slices.ContainsFunc(strings.Fields(sign), fails) {
				sign, _, _ = strings.Cut(sign, " !")
				return p, sign
			}
		}
	}
	return Provider{}, ""
}

// SandboxID returns the provider's name for the sandbox, or else the one that package function SandboxID makes.
func (p Provider) SandboxID(root fs.FS, getenv func(string) string) string {
	id := cmp.Or(p.CurrentID(root), getenv(p.idVariable))
	switch {
	case id == "":
		return SandboxID(root)
	case p.sharedID:
		return id + "-" + SandboxID(root)
	}
	return id
}

// CurrentID is empty unless the provider keeps the id where it can change under a running process.
func (p Provider) CurrentID(root fs.FS) string {
	if p.idFile == "" {
		return ""
	}
	return read(root, p.idFile[1:])
}
