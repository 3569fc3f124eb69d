package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/internal/transport"
)

const noCluster = "none"

// Target is the servers as a user names them: one of a cluster, or each shard.
type Target struct {
	addresses         []url.URL
	database, cluster string
	caFiles           []string
}

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)

// ParseTarget never repeats a URL in its error, since that may hold a password.
func ParseTarget(urls []string, password string, caFiles []string) (t Target, err error) {
	t.caFiles = caFiles
	for _, text := range urls {
		address, query, err := parseAddress(text, password)
		if err != nil {
			return t, err
		}
		database := cmp.Or(query.Get("database"), strings.Trim(address.Path, "/"))
		switch {
		case database != "" && !identifier.MatchString(database):
			return t, errors.New("a database's name has only letters, digits and _")
		case database != "" && t.database != "" && database != t.database:
			return t, errors.New("the shards' URLs name different databases")
		case slices.ContainsFunc(t.addresses, func(other url.URL) bool { return other.Host == address.Host }):
			return t, fmt.Errorf("%s is given twice", address.Host)
		}
		address.Path, address.RawPath, address.RawQuery = "/", "", ""
		t.addresses, t.database, t.cluster = append(t.addresses, *address), cmp.Or(database, t.database), cmp.Or(query.Get("cluster"), t.cluster)
	}
	if t.cluster != "" && len(t.addresses) > 1 {
		return t, errors.New("give one URL with cluster=, or each shard's without")
	}
	t.database = cmp.Or(t.database, "sandprof")
	_, err = transport.Trusting("", caFiles)
	return t, err
}

func parseAddress(text, password string) (*url.URL, url.Values, error) {
	text = strings.TrimSpace(text)
	if !strings.HasPrefix(text, "http://") && !strings.HasPrefix(text, "https://") {
		return nil, nil, errors.New("it must be the server's HTTP address, such as http://HOST:8123 or https://USER@HOST:8443/DATABASE")
	} else if _, err := transport.ParseEndpoint(text); err != nil {
		return nil, nil, err
	}
	address, _ := url.Parse(text) // ParseEndpoint has
	query := address.Query()
	for name := range query {
		if !slices.Contains([]string{"database", "cluster", "user", "password"}, name) {
			return nil, nil, errors.New("its URL takes only the parameters database, cluster, user and password")
		}
	}
	own, _ := address.User.Password()
	if user, password := cmp.Or(address.User.Username(), query.Get("user")), cmp.Or(own, query.Get("password"), password); user+password != "" {
		address.User = url.UserPassword(cmp.Or(user, "default"), password)
	}
	return address, query, nil
}

// String names the first server and the database.
func (t *Target) String() string {
	return t.addresses[0].Scheme + "://" + t.addresses[0].Host + "/" + t.database
}

func (t *Target) servers(addresses []url.URL) (servers []*wire.Server) {
	for _, address := range addresses {
		trust, _ := transport.Trusting(address.Hostname(), t.caFiles) // ParseTarget has seen the files
		servers = append(servers, wire.New(address, t.database, trust))
	}
	return servers
}

// discover returns the shards of the cluster that a lone server is in, taking them to serve HTTP on the same port as it does.
func (t *Target) discover(ctx context.Context, server *wire.Server) ([]url.URL, error) {
	own := t.addresses[0]
	hosts, members := map[string][]string{}, map[string]bool{}
	err := server.Outside().Query(ctx, wire.Format(`SELECT toString(cluster), argMin(host_name, replica_num), max(is_local OR host_name = ? OR host_address = ?)
		FROM system.clusters GROUP BY cluster, shard_num ORDER BY cluster, shard_num`, own.Hostname(), own.Hostname()), func(a *wire.Answer) error {
		name := a.Text()
		hosts[name] = append(hosts[name], a.Text())
		members[name] = a.Byte() == 1 || members[name]
		return nil
	})
	if failure, ok := errors.AsType[*wire.Error](err); ok && failure.Code == wire.AccessDenied && t.cluster == "" {
		return t.addresses, nil
	} else if err != nil {
		return nil, err
	}
	var names []string
	for name, shards := range hosts {
		// Servers used to come with clusters for their own tests.
		if name == t.cluster || t.cluster == "" && members[name] && len(shards) > 1 && !strings.HasPrefix(name, "test_") {
			names = append(names, name)
		}
	}
	switch slices.Sort(names); {
	case len(names) == 0 && t.cluster == "":
		return t.addresses, nil
	case len(names) == 0:
		return nil, fmt.Errorf("ClickHouse at %s knows no cluster %q", server, t.cluster)
	case len(names) > 1:
		return nil, fmt.Errorf("ClickHouse at %s is in the clusters %q; add ?cluster=NAME to its URL, or ?cluster=none", server, names)
	}
	shards := hosts[names[0]]
	if len(slices.Compact(slices.Sorted(slices.Values(shards)))) < len(shards) {
		return nil, fmt.Errorf("shards of ClickHouse's cluster %q share a host; give --clickhouse once for each, or add ?cluster=none to the URL", names[0])
	}
	addresses := make([]url.URL, len(shards))
	for i, host := range shards {
		addresses[i] = own
		addresses[i].Host = strings.TrimSuffix(net.JoinHostPort(host, own.Port()), ":")
	}
	return addresses, nil
}
