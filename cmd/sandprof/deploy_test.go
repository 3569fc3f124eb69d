package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/settings"
)

func TestTheDeploymentExamplesStartACollector(t *testing.T) {
	for name, argument := range map[string]string{
		"sandprof-collector.service": `(?m)^ +(--\S+) (\S+)`,
		"collector-daemonset.yaml":   `(?m)^ +- (--[^=]+)=(\S+)`,
	} {
		text, err := os.ReadFile("../../examples/deploy/" + name)
		if err != nil {
			t.Fatal(err)
		}
		var args []string
		for _, match := range regexp.MustCompile(argument).FindAllStringSubmatch(string(text), -1) {
			args = append(args, match[1:]...)
		}
		// Each variable that the file names gets its own name as its secret, and must be read.
		unread := regexp.MustCompile(`SANDPROF_[A-Z_]+`).FindAllString(string(text), -1)
		named := slices.Clone(unread)
		var f collectFlags
		_, err = settings.Parse(f.define(), args, settings.Options{File: os.DevNull, Getenv: func(variable string) string {
			if unread = slices.DeleteFunc(unread, func(other string) bool { return other == variable }); slices.Contains(named, variable) {
				return variable
			}
			return ""
		}})
		if err == nil {
			err = f.finish()
		}
		if err != nil || len(unread) > 0 || len(named) != 3 {
			t.Errorf("%s: %v; of the variables %v, collect does not read %v", name, err, named, unread)
		}
		if line := strings.Join(args, " "); !strings.Contains(line, "--clickhouse ") || len(f.Ingest) != 1 || regexp.MustCompile(`token|password|:[^/]*@`).MatchString(line) {
			t.Errorf("%s lacks ClickHouse or the socket, or shows a secret: %s", name, line)
		}
	}
}
