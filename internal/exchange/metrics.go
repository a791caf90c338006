package exchange

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"
)

// Metrics are those of the service. No label has a value that a caller can choose.
type Metrics struct {
	requests, tokens *prometheus.CounterVec
	duration         prometheus.Histogram
	issuerUp         *prometheus.GaugeVec
}

// NewMetrics registers the metrics.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	with := promauto.With(prometheus.WrapRegistererWithPrefix("provider_coder_exchange_", registry))
	m := &Metrics{
		requests: with.NewCounterVec(prometheus.CounterOpts{Name: "requests_total", Help: "Requests, by what became of them."}, []string{"result"}),
		tokens:   with.NewCounterVec(prometheus.CounterOpts{Name: "tokens_total", Help: "Tokens that a TokenExchange has issued."}, []string{"namespace", "name"}),
		duration: with.NewHistogram(prometheus.HistogramOpts{Name: "duration_seconds", Help: "How long it took to issue a token."}),
		issuerUp: with.NewGaugeVec(prometheus.GaugeOpts{Name: "issuer_up", Help: "Whether the last fetch of an issuer's keys worked."}, []string{"issuer"}),
	}
	// Prometheus sees the first failure as an increase only if the series was at 0 before.
	for _, r := range results {
		m.requests.WithLabelValues(string(r))
	}
	return m
}

func (m *Metrics) issued(exchange types.NamespacedName, took time.Duration) {
	m.requests.WithLabelValues(string(issued)).Inc()
	m.tokens.WithLabelValues(exchange.Namespace, exchange.Name).Inc()
	m.duration.Observe(took.Seconds())
}

// Fetched notes the outcome of a fetch of an issuer's keys.
func (m *Metrics) Fetched(issuer string, err error) {
	up := 0.0
	if err == nil {
		up = 1
	}
	m.issuerUp.WithLabelValues(issuer).Set(up)
}
