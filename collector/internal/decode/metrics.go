package decode

var (
	metricsSignal = newSignal("resourceMetrics", "scopeMetrics", "metrics")
	metricSchema  = schema{5: "gauge", 7: "sum", 9: "histogram", 10: "exponentialHistogram", 11: "summary"}
	pointsSchema  = schema{1: "dataPoints"}
)

// Metrics keeps nothing of an OTLP request. An agent's metrics repeat its windows, and the points of others are rejected.
func Metrics(request Request) (Result, error) {
	d, body := open(request)
	for resource := range body.list(metricsSignal.request) {
		for metric := range metricsSignal.foreign(resource) {
			for _, data := range metric.fields(metricSchema) {
				for range data.fields(pointsSchema) {
					d.reject("metrics are not kept: send logs from sandprof-agent, or profiles and tool spans")
				}
			}
		}
	}
	return d.finish()
}
