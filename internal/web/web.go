// Package web holds the scripts and styles of the flame graph and of the dashboard, and joins each into one page.
package web

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"path"
	"regexp"
	"strings"
)

// DataFormat is the format of flame graph that is only a page's data: model.js's GraphData. It changes with the scripts.
const DataFormat = "page-data"

//go:embed *.js *.css *.html dashboard
var files embed.FS

// page names a page's files. Its policy is what it may do beyond running its own script and styles.
type page struct {
	markup, script string
	styles         []string
	policy         string
}

// WritePage writes a page that draws data, which must marshal to model.js's GraphData.
func WritePage(w io.Writer, title, kind string, data any) error {
	graph := page{markup: "page.html", script: "page.js", styles: []string{"page.css"}}
	return graph.write(w, data, "{{title}}", html.EscapeString(title), "{{kind}}", html.EscapeString(kind))
}

// WriteDashboard writes the dashboard. It shows recording, which must marshal to
// recording.js's Recording, or if that is nil asks the collector that serves it.
func WriteDashboard(w io.Writer, recording any) error {
	dashboard := page{markup: "dashboard/app.html", script: "dashboard/app.js", styles: []string{"dashboard/app.css", "dashboard/figures.css"}}
	if recording == nil {
		dashboard.policy = "; connect-src 'self'"
	}
	return dashboard.write(w, recording)
}

func (p page) write(w io.Writer, data any, blanks ...string) error {
	// Marshal escapes <, > and &, so no name can end the element that holds the data.
	encoded, err := json.Marshal(data)
	if err != nil {
		return err
	}
	script, style := bundle(p.script, map[string]bool{}), ""
	for _, name := range append([]string{"theme.css", "flamegraph.css", "timeline.css"}, p.styles...) {
		style += read(name)
	}
	policy := fmt.Sprintf("default-src 'none'; script-src %s; style-src %s; img-src data:; "+
		"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'%s", hashSource(script), hashSource(style), p.policy)
	blanks = append(blanks, "{{policy}}", policy, "{{style}}", style, "{{data}}", string(encoded), "{{script}}", script)
	_, err = strings.NewReplacer(blanks...).WriteString(w, read(p.markup))
	return err
}

func read(name string) string {
	text, err := files.ReadFile(name)
	if err != nil {
		panic(err) // the names are all in this package
	}
	return string(text)
}

var (
	importLine    = regexp.MustCompile(`(?m)^import \{[^}]*\} from "([./a-z]+\.js)";\n`)
	exportKeyword = regexp.MustCompile(`(?m)^export `)
)

// bundle returns a module after those it imports, as one script. The modules
// then share a scope, so their top-level names must differ.
func bundle(name string, included map[string]bool) string {
	if included[name] {
		return ""
	}
	included[name] = true
	source, imported := read(name), ""
	for _, match := range importLine.FindAllStringSubmatch(source, -1) {
		imported += bundle(path.Join(path.Dir(name), match[1]), included)
	}
	return imported + exportKeyword.ReplaceAllString(importLine.ReplaceAllString(source, ""), "")
}

// hashSource is what lets exactly this inline text through a content security policy.
func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
