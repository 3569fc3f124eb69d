module github.com/sandprof/sandprof

go 1.26.0

require (
	github.com/chromedp/cdproto v0.160.1
	github.com/chromedp/chromedp v0.24.0
	github.com/creack/pty v1.1.24
	github.com/google/pprof v0.0.0-20261118010117-084b33a85f63
	github.com/prometheus/procfs v0.23.0
	golang.org/x/sys v0.51.0
	golang.org/x/term v0.49.0
)

require github.com/go-json-experiment/json v0.0.0-20260213210345-44df1a37e875 // indirect

ignore ./flamegraph/node_modules
