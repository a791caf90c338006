package exchange

import (
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// The identifiers of RFC 8693.
const (
	grantType       = "urn:ietf:params:oauth:grant-type:token-exchange"
	typeJWT         = "urn:ietf:params:oauth:token-type:jwt"
	typeIDToken     = "urn:ietf:params:oauth:token-type:id_token"
	typeAccessToken = "urn:ietf:params:oauth:token-type:access_token"
)

// maxBody has room for a token with some hundred groups in it.
const maxBody = 32 << 10

// A request has the parameters that matter.
type request struct {
	audience, identityToken string
}

func readRequest(w http.ResponseWriter, r *http.Request) (request, *Refusal) {
	form, refusal := readForm(w, r)
	if refusal != nil {
		return request{}, refusal
	}
	for _, name := range []string{"grant_type", "subject_token", "subject_token_type", "requested_token_type"} {
		if len(form[name]) > 1 {
			return request{}, invalid(badRequest, "%s may be given only once", name)
		}
	}
	// A token or an audience that was read from a file ends with a newline.
	value := func(name string) string { return strings.TrimSpace(form.Get(name)) }
	isGiven := func(name string) bool { return strings.Join(form[name], "") != "" }

	switch {
	case value("grant_type") == "":
		return request{}, invalid(badRequest, "grant_type is missing")
	case value("grant_type") != grantType:
		return request{}, refuse(http.StatusBadRequest, badRequest, "unsupported_grant_type", "grant_type must be %s", grantType)
	case value("subject_token") == "":
		return request{}, invalid(badRequest, "subject_token is missing")
	case !slices.Contains([]string{typeJWT, typeIDToken}, value("subject_token_type")):
		return request{}, invalid(badRequest, "subject_token_type must be %s", typeJWT)
	case value("audience") == "":
		return request{}, invalid(badRequest, "audience is missing; it is in the status of the TokenExchange")

	// To ignore any of these would give the caller another token than it has asked for.
	case isGiven("requested_token_type") && value("requested_token_type") != typeAccessToken:
		return request{}, invalid(badRequest, "requested_token_type can only be %s", typeAccessToken)
	case isGiven("actor_token") || isGiven("actor_token_type"):
		return request{}, invalid(badRequest, "delegation is not supported, so leave actor_token out")
	case len(form["audience"]) > 1:
		return request{}, invalidTarget(badRequest, "audience may be given only once")
	case isGiven("resource"):
		return request{}, invalidTarget(badRequest, "leave resource out, since audience says which Coder the token is for")
	case isGiven("scope"):
		return request{}, refuse(http.StatusBadRequest, badRequest, "invalid_scope", "leave scope out, since the TokenExchange sets the scopes")
	}
	return request{audience: value("audience"), identityToken: value("subject_token")}, nil
}

func readForm(w http.ResponseWriter, r *http.Request) (url.Values, *Refusal) {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // Without a type, the next check fails.
	switch {
	case r.URL.Path != "/token":
		return nil, refuse(http.StatusNotFound, badRequest, "invalid_request", "the only path is /token")
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		return nil, refuse(http.StatusMethodNotAllowed, badRequest, "invalid_request", "the only method is POST")
	case r.URL.RawQuery != "":
		return nil, invalid(badRequest, "the parameters belong in the body, since proxies log URLs")
	case mediaType != "application/x-www-form-urlencoded":
		return nil, invalid(badRequest, "the body must be application/x-www-form-urlencoded")
	}

	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return nil, refuse(http.StatusRequestEntityTooLarge, badRequest, "invalid_request", "the body has more than %d KiB", maxBody>>10)
	}
	form, parseErr := url.ParseQuery(string(body))
	if err != nil || parseErr != nil {
		return nil, invalid(badRequest, "the body cannot be read as a form")
	}
	return form, nil
}
