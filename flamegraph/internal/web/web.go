// Package web holds the flame graph's script and styles, and joins them into one page.
package web

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"regexp"
	"strings"
)

//go:embed *.js
var modules embed.FS

var (
	//go:embed page.html
	page string
	//go:embed page.css
	pageStyle string
	//go:embed flamegraph.css
	componentStyle string
	//go:embed timeline.css
	timelineStyle string
)

// WritePage writes a page that draws data, which must marshal to model.js's GraphData.
func WritePage(w io.Writer, title, kind string, data any) error {
	// Marshal escapes <, > and &, so no name can end the element that holds the data.
	encoded, err := json.Marshal(data)
	if err != nil {
		return err
	}
	script, err := bundle("page.js", map[string]bool{})
	if err != nil {
		return err
	}
	style := pageStyle + componentStyle + timelineStyle
	policy := fmt.Sprintf("default-src 'none'; script-src %s; style-src %s; img-src data:; "+
		"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'", hashSource(script), hashSource(style))

	_, err = strings.NewReplacer(
		"{{policy}}", policy,
		"{{title}}", html.EscapeString(title),
		"{{kind}}", html.EscapeString(kind),
		"{{style}}", style,
		"{{data}}", string(encoded),
		"{{script}}", script,
	).WriteString(w, page)
	return err
}

var (
	importLine    = regexp.MustCompile(`(?m)^import \{[^}]*\} from "\./([a-z]+\.js)";\n`)
	exportKeyword = regexp.MustCompile(`(?m)^export `)
)

// bundle returns a module after those it imports, as one script. The modules
// then share a scope, so their top-level names must differ.
func bundle(name string, included map[string]bool) (string, error) {
	if included[name] {
		return "", nil
	}
	included[name] = true
	source, err := modules.ReadFile(name)
	if err != nil {
		return "", err
	}
	var script strings.Builder
	for _, match := range importLine.FindAllSubmatch(source, -1) {
		imported, err := bundle(string(match[1]), included)
		if err != nil {
			return "", err
		}
		script.WriteString(imported)
	}
	script.Write(exportKeyword.ReplaceAll(importLine.ReplaceAll(source, nil), nil))
	return script.String(), nil
}

// hashSource is what lets exactly this inline text through a content security policy.
func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
