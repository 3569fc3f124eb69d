package rig

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// ClickHousePassword is that of the user "guarded". The user "default" has none.
const ClickHousePassword = "p@ss/word:1"

// ClickHouse is real servers on loopback, which know each other as the shards of the cluster "fleet".
type ClickHouse []*Shard

// Shard is one server.
type Shard struct {
	URL string
	*Process
	dir string
}

const clickHouseConfig = `<yandex>
	<logger><level>warning</level><console>1</console></logger>
	<listen_host>%s</listen_host><http_port>%d</http_port><tcp_port>%d</tcp_port>
	<path>%s/data/</path><tmp_path>%[4]s/tmp/</tmp_path>
	<users_config>users.xml</users_config><default_profile>default</default_profile>
	<mark_cache_size>268435456</mark_cache_size><keep_alive_timeout>10</keep_alive_timeout>
	<!-- By default, parts that have been merged stay for 8 minutes, which takes many times the data's disk. -->
	<merge_tree><old_parts_lifetime>1</old_parts_lifetime></merge_tree>
	<remote_servers><fleet>%s</fleet></remote_servers>
</yandex>`

const clickHouseUsers = `<yandex>
	<profiles><default/></profiles><quotas><default/></quotas>
	<users>
		<default><password/><networks><ip>127.0.0.0/8</ip></networks><profile>default</profile><quota>default</quota></default>
		<guarded><password>` + ClickHousePassword + `</password><networks><ip>127.0.0.0/8</ip></networks><profile>default</profile><quota>default</quota></guarded>
	</users>
</yandex>`

// LaunchClickHouse returns once so many shards answer. As in a real cluster, they have hosts of their own and the same ports.
func LaunchClickHouse(dir string, shards int) (c ClickHouse, err error) {
	// Below the range that the kernel gives to clients.
	const httpPort, tcpPort = 18123, 19000
	hosts, cluster := make([]string, shards), ""
	for i := range hosts {
		hosts[i] = freeHost()
		cluster += fmt.Sprintf("<shard><replica><host>%s</host><port>%d</port></replica></shard>", hosts[i], tcpPort)
	}
	for i, host := range hosts {
		s := &Shard{URL: "http://" + net.JoinHostPort(host, fmt.Sprint(httpPort)), dir: filepath.Join(dir, fmt.Sprint("shard", i))}
		err = errors.Join(os.MkdirAll(s.dir, 0o700),
			os.WriteFile(filepath.Join(s.dir, "config.xml"), fmt.Appendf(nil, clickHouseConfig, host, httpPort, tcpPort, s.dir, cluster), 0o600),
			os.WriteFile(filepath.Join(s.dir, "users.xml"), []byte(clickHouseUsers), 0o600))
		if err == nil {
			err = s.Start()
		}
		if c = append(c, s); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	return c, nil
}

// StartClickHouse is LaunchClickHouse for a test.
func StartClickHouse(t testing.TB, shards int) ClickHouse {
	t.Helper()
	Need(t, "clickhouse-server")
	c, err := LaunchClickHouse(t.TempDir(), shards)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() }) // a native process has nothing to remove
	return c
}

// Start starts it again after Kill, on the same files.
func (s *Shard) Start() (err error) {
	place := &Sandbox{Place: Native, Dir: s.dir}
	if s.Process, err = place.Launch("sh", "-c", `exec clickhouse-server --config-file="$0" 2>&1`, filepath.Join(s.dir, "config.xml")); err != nil {
		return err
	}
	return s.Until("ClickHouse answers", func() bool {
		_, err := s.Query("SELECT 1")
		return err == nil
	})
}

// Query returns the answer as tab-separated text.
func (s *Shard) Query(sql string) (string, error) {
	response, err := Client.Post(s.URL, "text/plain", strings.NewReader(sql))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(string(answer))
	}
	return strings.TrimSpace(string(answer)), err
}

// URLs lists the shards' addresses.
func (c ClickHouse) URLs() (urls []string) {
	for _, s := range c {
		urls = append(urls, s.URL)
	}
	return urls
}

// Close kills the servers.
func (c ClickHouse) Close() (err error) {
	for _, s := range c {
		if s.Process != nil {
			err = errors.Join(err, s.Close())
		}
	}
	return err
}

//go:embed chdb.cjs
var chdbServer []byte

// StartChdb serves a current engine, from the folder in which TEST_CHDB says that npm has installed chdb. It has no users and no cluster.
func StartChdb(t testing.TB) *Shard {
	t.Helper()
	library := filepath.Join(os.Getenv("TEST_CHDB"), "node_modules", "chdb")
	if _, err := os.Stat(library); err != nil {
		Missing(t, "chdb, in TEST_CHDB")
	}
	s, address := &Shard{dir: t.TempDir()}, FreeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	if err := os.WriteFile(filepath.Join(s.dir, "chdb.cjs"), chdbServer, 0o600); err != nil {
		t.Fatal(err)
	}
	s.URL, s.Process = "http://"+address, (&Sandbox{Place: Native, Dir: s.dir}).Start(t, Need(t, "node"), "chdb.cjs", library, filepath.Join(s.dir, "data"), host, port)
	s.Await(t, "listening")
	return s
}
