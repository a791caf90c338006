package config

import (
	"context"
	"sync"
	"time"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

// Nothing tells the provider that Coder has restarted, so it asks verifyURL
// periodically, and more often while the answer keeps the config from being ready.
const (
	verifyInterval = 10 * time.Second
	verifyRetry    = 2 * time.Second
)

// A verifier asks the Coders of configs in the background, so that one that hangs
// occupies no worker. Each config has at most one request under way for its question.
type verifier struct {
	verify Verify

	mu     sync.Mutex
	checks map[wake.Waker]*check
}

// A Question is whether the Coder at a URL runs on a Coder deployment. It is asked afresh
// when the database's Secret changes.
type Question struct {
	URL          v1alpha1.URL
	DeploymentID string
	// IsOfURL is set if URL is the config's url, and not its verifyURL.
	IsOfURL bool

	fingerprint string
	// authorities may sign the server's certificate. They are in PEM form, or "" for the public ones.
	authorities string
}

// objectionIn returns an answer if it speaks against the database. The provider may be unable to reach url, so no answer there does not.
func (q Question) objectionIn(answer *problem.Problem) *problem.Problem {
	if q.IsOfURL {
		return answer.Unless(problem.CoderUnreachable)
	}
	return answer
}

// Verify answers a Question with a problem, or with nil for yes. AskCoder is one.
type Verify func(ctx context.Context, q Question) *problem.Problem

type check struct {
	Question

	// cancel ends the request that is under way. It is nil if there is none.
	cancel context.CancelFunc
	// answeredAt is zero until there is an answer.
	answeredAt time.Time
	problem    *problem.Problem
}

// lastAnswer returns the last answer to a config's question, and whether there is one.
// It asks again when that is due, and wakes the config for each answer. Without a URL, the answer is yes.
func (v *verifier) lastAnswer(ctx context.Context, waker wake.Waker, q Question, baseDelay time.Duration) (*problem.Problem, bool) {
	if q.URL == "" {
		v.forget(waker)
		return nil, true
	}
	c := v.checkFor(waker, q)
	v.mu.Lock()
	defer v.mu.Unlock()

	interval := verifyInterval
	if q.objectionIn(c.problem) != nil {
		interval = max(verifyRetry, baseDelay)
	}
	switch wait := time.Until(c.answeredAt.Add(interval)); {
	case c.cancel != nil:
	case wait > 0:
		waker.After(wait)
	default:
		ctx, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
		go v.ask(ctx, waker, c)
	}
	return c.problem, !c.answeredAt.IsZero()
}

func (v *verifier) checkFor(waker wake.Waker, q Question) *check {
	v.mu.Lock()
	c := v.checks[waker]
	v.mu.Unlock()
	if c != nil && c.Question == q {
		return c
	}

	v.forget(waker)
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.checks == nil {
		v.checks = map[wake.Waker]*check{}
	}
	v.checks[waker] = &check{Question: q}
	return v.checks[waker]
}

func (v *verifier) ask(ctx context.Context, waker wake.Waker, c *check) {
	answer := v.verify(ctx, c.Question)
	v.mu.Lock()
	defer v.mu.Unlock()
	c.cancel()
	c.cancel = nil
	c.problem = answer
	c.answeredAt = time.Now()
	waker.Now()
}

// forget drops a config's answer, and ends its request.
func (v *verifier) forget(waker wake.Waker) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if c := v.checks[waker]; c != nil && c.cancel != nil {
		c.cancel()
	}
	delete(v.checks, waker)
}
