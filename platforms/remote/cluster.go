package remote

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// openKubernetes takes the choice of pods from the URL's query, which may stand alone.
func openKubernetes(config Config) (provider, error) {
	address, rawQuery, _ := strings.Cut(config.URL, "?")
	options, err := url.ParseQuery(rawQuery)
	namespace, selector := options.Get("namespace"), options.Get("labelSelector")
	options.Del("namespace")
	if options.Del("labelSelector"); err != nil || len(options) > 0 {
		return nil, errors.New("the address's query may hold only namespace and labelSelector")
	}

	own := ""
	if host := config.Getenv("KUBERNETES_SERVICE_HOST"); host != "" {
		own = "https://" + net.JoinHostPort(host, cmp.Or(config.Getenv("KUBERNETES_SERVICE_PORT"), "443"))
	}
	if address = strings.TrimSuffix(cmp.Or(address, own), "/"); address == "" {
		return nil, errors.New("outside a pod it needs the API server's address, as in kubernetes=https://HOST:6443")
	}
	key := config.key("KUBERNETES_TOKEN")
	var token func() (string, error)
	// The pod's token is for its own cluster, and goes nowhere else.
	if address == own || own != "" && address == "https://kubernetes.default.svc" {
		account := serviceAccount(cmp.Or(config.ServiceAccount, "/var/run/secrets/kubernetes.io/serviceaccount"))
		if key == "" {
			token = account.token
			if _, err := token(); err != nil {
				return nil, err
			}
		}
		if ca := account.path("ca.crt"); exists(ca) {
			config.CAFiles = append(slices.Clone(config.CAFiles), ca)
		}
		text, _ := os.ReadFile(account.path("namespace"))
		namespace = cmp.Or(namespace, strings.TrimSpace(string(text)))
	}

	p := kubernetes{selector: selector, pods: "/pods"}
	if namespace = cmp.Or(namespace, "default"); namespace != "*" {
		if !name.MatchString(namespace) {
			return nil, errors.New("the namespace must be a name, or * for all")
		}
		p.pods = "/namespaces/" + namespace + "/pods"
	}
	if p.client, err = newClient(config, address, "Authorization", bearer(key)); err != nil {
		return nil, err
	}
	p.token = token
	return p, nil
}

// serviceAccount is the folder that the kubelet fills.
type serviceAccount string

func (a serviceAccount) path(file string) string { return filepath.Join(string(a), file) }

// token reads the file each time, since the kubelet renews it.
func (a serviceAccount) token() (string, error) {
	text, err := os.ReadFile(a.path("token"))
	token := strings.TrimSpace(string(text))
	if err == nil && (token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' })) {
		err = errors.New("the file does not hold one")
	}
	if err != nil {
		return "", fmt.Errorf("it needs the service account's token, or one in KUBERNETES_TOKEN: %w", err)
	}
	return token, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
