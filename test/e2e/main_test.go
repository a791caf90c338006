// Package e2e tests the installed packages in the sandbox, as a user would.
package e2e

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

var leaks = &leakSearch{tokens: map[string]bool{}, passwords: map[string]bool{}, texts: map[string]string{}}

// searchCounts say how much a search covered. A search that has stopped seeing the
// cluster would find no leak either, so it fails below a least count.
type searchCounts struct{ texts, tokens, passwords int }

// These are about half of what a run sees.
var (
	wholeSuite = searchCounts{texts: 5000, tokens: 200, passwords: 9}
	wholeSweep = searchCounts{texts: 5000, tokens: 150, passwords: 1}
)

// TestMain checks over the whole run that secrets stay secret. Objects are
// followed as they change, since few outlast their tests.
func TestMain(m *testing.M) {
	ctx, stop := context.WithCancel(context.Background())
	if err := leaks.follow(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "cannot follow the cluster:", err)
		os.Exit(1)
	}
	code := m.Run()
	stop()
	if flag.Lookup("test.run").Value.String() == "" {
		leaks.least = wholeSuite
	}
	if err := leaks.search(); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL: secrets stay secret:", err)
		code = 1
	}
	os.Exit(code)
}

const (
	// A token is looked for by its secret half, and by as much of its base64.
	needleLength      = 22
	minPasswordLength = 8
)

var (
	passwordInURL = regexp.MustCompile(`://[^:/]*:(.+)@|password=([^&\s]+)`)
	longWord      = regexp.MustCompile(`[0-9A-Za-z+/]{22,}`)
)

type leakSearch struct {
	mu                sync.Mutex
	tokens, passwords map[string]bool
	// texts says where each text was seen.
	texts map[string]string
	// least is zero if only some tests were picked.
	least searchCounts
}

func (l *leakSearch) follow(ctx context.Context) error {
	err := errors.Join(
		harness.Follow(ctx, &corev1.SecretList{}, l.see), harness.Follow(ctx, &corev1.EventList{}, l.see),
		harness.Follow(ctx, &v1alpha1.OperatorTokenList{}, l.see), harness.Follow(ctx, &v1alpha1.TokenConsumerList{}, l.see),
		harness.Follow(ctx, &v1alpha1.ProviderConfigList{}, l.see), harness.Follow(ctx, &v1alpha1.ClusterProviderConfigList{}, l.see),
		harness.Follow(ctx, &controlplane.ControlPlaneList{}, l.see), harness.Follow(ctx, &appsv1.DeploymentList{}, l.see),
		harness.Follow(ctx, &v1alpha1.TokenPublicationList{}, l.see), harness.Follow(ctx, &v1alpha1.TokenExchangeList{}, l.see))
	go func() {
		for tick := time.Tick(5 * time.Second); ctx.Err() == nil; <-tick {
			l.scrape(ctx)
		}
	}()
	return err
}

// scrape ignores errors, since any of the programs may be restarting.
func (l *leakSearch) scrape(ctx context.Context) {
	addresses := []string{harness.Getenv("PROVIDER_METRICS_URL")}
	var replicas corev1.PodList
	_ = harness.Kube().List(ctx, &replicas, client.InNamespace(harness.ExchangeNamespace))
	for _, pod := range replicas.Items {
		if pod.Status.PodIP != "" {
			addresses = append(addresses, harness.URLOfReplica(pod, 8080)+"/metrics")
		}
	}
	for _, address := range addresses {
		series, _ := harness.ScrapeAt(address)
		l.mu.Lock()
		for name := range series {
			l.texts[name] = "metrics"
		}
		l.mu.Unlock()
	}
}

func (l *leakSearch) see(_ watch.EventType, o client.Object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s, ok := o.(*corev1.Secret); ok {
		l.collect(s)
		s.Data = nil
	}
	// kubectl puts there what a test applied.
	delete(o.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	o.SetManagedFields(nil)
	o.SetResourceVersion("")
	text, _ := json.Marshal(o)
	l.texts[string(text)] = fmt.Sprintf("%T %s/%s", o, o.GetNamespace(), o.GetName())
}

func (l *leakSearch) collect(s *corev1.Secret) {
	if key, ok := secrets.Key(s); ok {
		l.collectKey(key)
	}
	for key, value := range s.Data {
		found := passwordInURL.FindStringSubmatch(string(value))
		if strings.HasSuffix(key, "password") {
			found = []string{"", strings.TrimSpace(string(value))}
		}
		for i, password := range found {
			if i > 0 && len(password) >= minPasswordLength {
				l.passwords[password], l.passwords[base64.StdEncoding.EncodeToString([]byte(password))] = true, true
			}
		}
	}
}

func (l *leakSearch) collectKey(key coder.Key) {
	l.tokens[string(key.Reveal()[len(key.ID())+1:])] = true
	l.tokens[base64.StdEncoding.EncodeToString(key.Reveal())[16:16+needleLength]] = true
}

// addToken is for one that is in no Secret. It ignores any other text.
func (l *leakSearch) addToken(token string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if key, ok := coder.ParseKey([]byte(token)); ok {
		l.collectKey(key)
	}
}

// addPassword is for one that is in no Secret, and for the signature of an identity token.
func (l *leakSearch) addPassword(password string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.passwords[password], l.passwords[base64.StdEncoding.EncodeToString([]byte(password))] = true, true
}

func (l *leakSearch) search() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range []string{"PROVIDER_LOG", "FUNCTION_LOG", "EXCHANGE_LOG", "CROSSPLANE_LOG"} {
		log, readErr := os.ReadFile(harness.Getenv(name))
		if readErr != nil {
			return readErr
		}
		if name == "PROVIDER_LOG" && !bytes.Contains(log, []byte("DEBUG")) {
			return errors.New("the provider does not log at debug level; start the sandbox with POD_ENV=DEBUG=true")
		}
		l.texts[string(log)] = name
	}
	for text, where := range l.texts {
		for password := range l.passwords {
			err = errors.Join(err, harness.Expect(!strings.Contains(text, password), "a database password or an identity token is in %s", where))
		}
		for _, word := range longWord.FindAllString(text, -1) {
			for i := range len(word) - needleLength + 1 {
				if l.tokens[word[i:i+needleLength]] {
					err = errors.Join(err, fmt.Errorf("a token is in %s", where))
				}
			}
		}
	}
	// Each token and password is there twice: plain, and in base64.
	got := searchCounts{texts: len(l.texts), tokens: len(l.tokens) / 2, passwords: len(l.passwords) / 2}
	fmt.Printf("searched %d texts for %d tokens and %d passwords\n", got.texts, got.tokens, got.passwords)
	enough := got.texts >= l.least.texts && got.tokens >= l.least.tokens && got.passwords >= l.least.passwords
	return errors.Join(err, harness.Expect(enough, "the search covered %+v, want at least %+v", got, l.least))
}
