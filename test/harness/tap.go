package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	kerrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// A Request is one that the provider or Crossplane sends to the API server.
type Request struct {
	// FromProvider is set unless Crossplane sent it.
	FromProvider bool
	Method       string
	// Resource is such as "secrets" or "operatortokens/status".
	Namespace, Resource, Name string
	Body                      []byte
}

// Writes reports whether the request can change something.
func (r Request) Writes() bool { return r.Method != http.MethodGet }

// A Hook sees each request. It may answer with an error, or call forward, which
// sends the request on and returns the status code; or do both, which loses the answer.
type Hook func(r Request, forward func() int) *kerrors.StatusError

var tap struct {
	sync.Mutex

	server *httptest.Server
	hooks  map[*Hook]struct{}
}

// Tap has hook see every request but watches, until the returned function is
// called or the test ends. A request that it neither answers nor forwards is forwarded.
func Tap(t testing.TB, hook Hook) (end func()) {
	tap.Lock()
	defer tap.Unlock()
	if tap.server == nil {
		tap.server, tap.hooks = httptest.NewServer(tapHandler()), map[*Hook]struct{}{}
	}
	if tap.hooks[&hook] = struct{}{}; len(tap.hooks) == 1 {
		detour(http.MethodPut, tap.server.URL)
	}
	end = sync.OnceFunc(func() {
		tap.Lock()
		defer tap.Unlock()
		if delete(tap.hooks, &hook); len(tap.hooks) == 0 {
			detour(http.MethodDelete, "")
		}
	})
	t.Cleanup(end)
	return end
}

func detour(method, to string) {
	resp, err := http.DefaultClient.Do(must(http.NewRequest(method, Getenv("API_TAP_URL"), strings.NewReader(to))))
	if err != nil {
		panic(fmt.Sprintf("cannot reach the API tap: %v", err))
	}
	resp.Body.Close()
}

func tapHandler() http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(RESTConfig().Host)))
	proxy.Transport = must(rest.TransportFor(RESTConfig()))
	// A client that was killed is no news.
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r, answer := describe(req), httptest.NewRecorder()
		forward := sync.OnceValue(func() int {
			proxy.ServeHTTP(answer, req)
			return answer.Code
		})
		tap.Lock()
		hooks := slices.Collect(maps.Keys(tap.hooks))
		tap.Unlock()
		for _, hook := range hooks {
			if failure := (*hook)(r, forward); failure != nil {
				status := failure.Status()
				status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(int(status.Code))
				_ = json.NewEncoder(w).Encode(status)
				return
			}
		}
		forward()
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	})
}

var resourcePath = regexp.MustCompile(`^/(?:api|apis/[^/]+)/[^/]+/(?:namespaces/([^/]+)/)?([^/]+)(?:/([^/]+))?(/[^/]+)?$`)

func describe(req *http.Request) Request {
	body, _ := io.ReadAll(req.Body)
	req.Body = io.NopCloser(bytes.NewReader(body))
	r := Request{FromProvider: strings.HasPrefix(req.UserAgent(), "provider-coder/"), Method: req.Method, Body: body}
	if m := resourcePath.FindStringSubmatch(req.URL.Path); m != nil {
		r.Namespace, r.Resource, r.Name = m[1], m[2]+m[4], m[3]
	}
	return r
}
