package config

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
)

const (
	verifyTimeout = 4 * time.Second
	maxBuildInfo  = 64 << 10
)

// Anyone who can write a ProviderConfig chooses the address, and could use the
// provider to probe the network. So the client sends no credentials and follows
// no redirect, and only the status code of an answer is ever shown.
var verifyClient = &http.Client{
	Timeout:       verifyTimeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, MaxResponseHeaderBytes: maxBuildInfo},
}

// verify returns a problem unless the Coder at base reports this deployment ID.
func verify(ctx context.Context, base v1alpha1.URL, deploymentID string) *problem.Problem {
	unreachable := func(cause string, args ...any) *problem.Problem {
		return problem.New(reason.CoderUnreachable, "cannot ask the Coder at verifyURL for its deployment ID: "+cause+"; start Coder, or correct verifyURL", args...)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(string(base), "/")+"/api/v2/buildinfo", nil)
	if err != nil || req.URL.User != nil {
		return unreachable("it is not a valid URL, or contains a user name or password")
	}
	resp, err := verifyClient.Do(req)
	if err != nil {
		return unreachable("it does not answer, or its certificate is not trusted")
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return unreachable("it answers with status %d", resp.StatusCode)
	}
	var info struct {
		DeploymentID string `json:"deployment_id"`
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxBuildInfo)).Decode(&info); err != nil || info.DeploymentID == "" {
		return unreachable("its answer is not Coder's")
	}
	if info.DeploymentID != deploymentID {
		return problem.New(reason.CoderMismatch, "the Coder at verifyURL does not run on Coder deployment %s; restart it on this database, or point the Secret at the database that it uses", deploymentID)
	}
	return nil
}
