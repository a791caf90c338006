package config

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

const (
	verifyTimeout = 4 * time.Second
	maxBuildInfo  = 64 << 10
)

const buildInfoPath = "/api/v2/buildinfo"

// Anyone who can write a ProviderConfig chooses the address, and could use the
// provider to probe the network. So the client sends no credentials and follows no
// redirect. Of an answer, only the status code and the server that it redirects to are shown.
func newVerifyClient(authorities *x509.CertPool) *http.Client {
	return &http.Client{
		Timeout:       verifyTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, MaxResponseHeaderBytes: maxBuildInfo,
			TLSClientConfig: &tls.Config{RootCAs: authorities, MinVersion: tls.VersionTLS12},
		},
	}
}

const startOrCorrect = "start Coder, or correct verifyURL"

func cannotAsk(cause, advice string) *problem.Problem {
	return problem.New(problem.CoderUnreachable, "cannot ask the Coder at verifyURL for its deployment ID: %s; %s", cause, advice)
}

// AskCoder returns a problem unless the Coder at the question's URL reports its deployment ID.
func AskCoder(ctx context.Context, q Question) *problem.Problem {
	answer := ask(ctx, q)
	if q.IsOfURL && answer.Has(problem.CoderMismatch) {
		return mismatchAtURL(q.DeploymentID)
	}
	return answer
}

func mismatchAtURL(deploymentID string) *problem.Problem {
	return problem.New(problem.CoderMismatch,
		"the Coder at url does not run on Coder deployment %s yet, so the Secrets keep their URL, and any move waits; restart it on this database, or set url to the Coder that uses it", deploymentID)
}

func ask(ctx context.Context, q Question) *problem.Problem {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(string(q.URL), "/")+buildInfoPath, nil)
	if err != nil || req.URL.User != nil {
		return cannotAsk("it is not a valid URL, or contains a user name or password", "correct verifyURL")
	}
	authorities, canRead := q.trusted()
	if !canRead {
		return cannotAsk("its authorities cannot be read", "verifyCASecretRef must name a Secret with certificates in PEM form")
	}
	resp, err := newVerifyClient(authorities).Do(req)
	if err != nil {
		return explainNoAnswer(err)
	}
	defer resp.Body.Close()
	if target, err := resp.Location(); err == nil && resp.StatusCode/100 == 3 {
		return explainRedirect(req.URL, target)
	}
	if resp.StatusCode != http.StatusOK {
		return cannotAsk(fmt.Sprintf("it answers with status %d", resp.StatusCode), startOrCorrect)
	}
	var info struct {
		DeploymentID string `json:"deployment_id"`
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxBuildInfo)).Decode(&info); err != nil || info.DeploymentID == "" {
		return cannotAsk("its answer is not Coder's", startOrCorrect)
	}
	if info.DeploymentID != q.DeploymentID {
		return problem.New(problem.CoderMismatch, "the Coder at verifyURL does not run on Coder deployment %s; restart it on this database, or point the Secret at the database that it uses", q.DeploymentID)
	}
	return nil
}

// trusted returns the authorities that may sign the server's certificate, or nil for the public ones.
// Those always count at url, which is often public while verifyURL is not.
func (q Question) trusted() (_ *x509.CertPool, canRead bool) {
	if q.authorities == "" {
		return nil, true
	}
	pool := x509.NewCertPool()
	if q.IsOfURL {
		public, _ := x509.SystemCertPool() // It is nil on an error, and only the Secret's authorities count then.
		pool = cmp.Or(public, pool)
	}
	return pool, pool.AppendCertsFromPEM([]byte(q.authorities))
}

func explainNoAnswer(err error) *problem.Problem {
	_, unknownAuthority := errors.AsType[x509.UnknownAuthorityError](err)
	_, otherName := errors.AsType[x509.HostnameError](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case unknownAuthority:
		return cannotAsk("its certificate is signed by an unknown authority", "set verifyCASecretRef to a Secret with that authority")
	case otherName:
		return cannotAsk("its certificate is for another name", "use that name in verifyURL")
	case badCertificate:
		return cannotAsk("its certificate has expired or is not valid for a server", "renew it")
	}
	return cannotAsk("it does not answer", startOrCorrect)
}

// maxShownTarget is the longest that a host name and a usual path can be.
const maxShownTarget = 400

// explainRedirect shows no query, and no path but the one that Coder is served under. A
// login page's may have a secret in it, and changes with every request.
func explainRedirect(asked, target *url.URL) *problem.Problem {
	shown := url.URL{Scheme: target.Scheme, Host: target.Host}
	base, isCoder := strings.CutSuffix(target.Path, buildInfoPath)
	if isCoder {
		shown.Path = base
	}
	cause := fmt.Sprintf("it redirects to %.*s", maxShownTarget, shown.String())
	const direct = "an address that reaches Coder without a redirect or a login"
	if !isCoder && target.Scheme == asked.Scheme && target.Host == asked.Host {
		return cannotAsk(cause+", to another page", "set verifyURL to "+direct)
	}
	return cannotAsk(cause, "set verifyURL to that if it is Coder's access URL, or else to "+direct)
}
