package exchange

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/crossplane-contrib/provider-coder/internal/exchange/settings"
)

const (
	// RequestTimeout bounds one request, with its wait behind a burst.
	RequestTimeout = 25 * time.Second

	// The limit on the rate is for refusals only. Behind an Ingress all callers have one address, so a limit on
	// all requests would let a flood shut the jobs out. Beyond it, a refusal is held back, which slows its sender.
	refusalsPerSecond = 100
	refusalDelay      = time.Second
	// MaxDelayedRefusals leaves most connections to other requests.
	MaxDelayedRefusals = 256
	// graveLinesPerSecond is how many replays and failures are still logged during a flood.
	graveLinesPerSecond = 10

	minRetryAfter = 2 * time.Second
)

// A Handler serves POST /token.
type Handler struct {
	settings settings.Settings
	issuers  Issuers
	trader   *Trader
	metrics  *Metrics
	log      logr.Logger

	refusals, graveLines *rate.Limiter
	delayed              *semaphore.Weighted
}

// NewHandler returns a Handler.
func NewHandler(s settings.Settings, issuers Issuers, trader *Trader, metrics *Metrics, log logr.Logger) *Handler {
	return &Handler{
		settings: s, issuers: issuers, trader: trader, metrics: metrics, log: log,
		refusals: rate.NewLimiter(refusalsPerSecond, 2*refusalsPerSecond), graveLines: rate.NewLimiter(graveLinesPerSecond, graveLinesPerSecond),
		delayed: semaphore.NewWeighted(MaxDelayedRefusals),
	}
}

// An answer is that of RFC 8693.
type answer struct {
	AccessToken     string `json:"access_token"`
	IssuedTokenType string `json:"issued_token_type"`
	TokenType       string `json:"token_type"`
	ExpiresIn       int64  `json:"expires_in"`
	Scope           string `json:"scope"`
	// CoderURL is our own addition. It is there if the config has a url.
	CoderURL string `json:"coder_url,omitempty"`
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	started := time.Now()
	ctx, cancel := context.WithTimeout(r.Context(), RequestTimeout)
	defer cancel()

	req, refusal := readRequest(w, r)
	if refusal != nil {
		h.refuse(ctx, w, logr.Discard(), refusal)
		return
	}
	exchange, isOurs := h.settings.ExchangeOf(req.audience)
	if !isOurs {
		h.refuse(ctx, w, logr.Discard(), invalidTarget(badRequest, "audience must be %s/NAMESPACE/NAME, as in the status of the TokenExchange", h.settings.URL))
		return
	}
	// Without a valid signature, a caller learns nothing of any TokenExchange.
	identity, refusal := h.issuers.Verify(ctx, req.identityToken, req.audience)
	if refusal != nil {
		h.refuse(ctx, w, logr.Discard(), refusal)
		return
	}

	log := h.log.WithValues("exchange", exchange.String(), "caller", identity.Caller())
	token, refusal := h.trader.Trade(ctx, exchange, identity)
	if refusal != nil {
		h.refuse(ctx, w, log, refusal)
		return
	}
	log.Info("Issued a token", "id", token.Key.ID())
	h.metrics.issued(exchange, time.Since(started))
	send(w, http.StatusOK, answer{
		AccessToken: string(token.Key.Reveal()), IssuedTokenType: typeAccessToken, TokenType: "Bearer",
		ExpiresIn: int64(time.Until(token.ExpiresAt).Seconds()), Scope: strings.Join(token.Scopes, " "), CoderURL: token.CoderURL,
	})
}

// refuse logs to a logger that discards unless the caller's signature is valid.
func (h *Handler) refuse(ctx context.Context, w http.ResponseWriter, log logr.Logger, refusal *Refusal) {
	h.metrics.requests.WithLabelValues(string(refusal.result)).Inc()
	// A flood must not hide a stolen identity token, or a failure of ours.
	isGrave := refusal.result == replayed || refusal.result == unavailable
	isWithinRate := h.refusals.Allow()
	if isWithinRate || isGrave && h.graveLines.Allow() {
		log.Info("Refused", "result", refusal.result, "description", refusal.Description, "cause", refusal.cause)
	}
	if !isWithinRate && refusal.result != unavailable {
		refusal = tooMany("too many requests are being refused; try again to learn why this one was")
		h.delay(ctx)
	}
	if refusal.status >= http.StatusTooManyRequests {
		w.Header().Set("Retry-After", strconv.Itoa(int(max(refusal.retryAfter, minRetryAfter).Seconds())))
	}
	send(w, refusal.status, refusal)
}

func (h *Handler) delay(ctx context.Context) {
	if !h.delayed.TryAcquire(1) {
		return
	}
	defer h.delayed.Release(1)
	select {
	case <-ctx.Done():
	case <-time.After(refusalDelay):
	}
}

func send[Body answer | *Refusal](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Pragma", "no-cache")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The caller may have gone.
}
