package v1alpha1

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Durations and times are strings, and are parsed only when they are used. With
// metav1's types, one stored value that cannot be decoded would stop the listing
// of its whole kind. Those types would also write a value back in another
// spelling, which a GitOps tool would then see as drift.

// A Duration is a span such as 1y, 2w, 30d, 720h or 1h30m.
//
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:XValidation:rule="size(self) > 0 && self.matches('^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$')",message="must be a duration such as 30d, 720h, 1h30m or 90s"
type Duration string

// longUnits are those that Go's own parser lacks, in the order in which they are written.
var longUnits = []struct {
	suffix string
	days   uint64
}{{"y", 365}, {"w", 7}, {"d", 1}}

// maxDays keeps a span within what a time.Duration can hold.
const maxDays = 100_000

// Parse returns the span. A day is 24 hours and a year 365 days, as for Coder's CLI.
func (d Duration) Parse() (time.Duration, error) {
	var days uint64
	var errs []error
	rest := string(d)
	for _, unit := range longUnits {
		if number, after, found := strings.Cut(rest, unit.suffix); found {
			n, err := strconv.ParseUint(number, 10, 14)
			days, rest, errs = days+n*unit.days, after, append(errs, err)
		}
	}
	span, err := time.ParseDuration("0s" + rest)
	total := time.Duration(min(days, maxDays))*24*time.Hour + span
	if d == "" || errors.Join(append(errs, err)...) != nil || days > maxDays || total < 0 {
		return 0, fmt.Errorf("%q is not a duration such as 30d, 720h or 1h30m", string(d))
	}
	return total, nil
}

// NewDuration formats a span without its trailing zero units.
func NewDuration(d time.Duration) Duration {
	s := d.String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return Duration(s)
}

// A Time is an RFC 3339 time such as 2027-01-31T09:00:00Z.
//
// +kubebuilder:validation:MaxLength=40
// +kubebuilder:validation:XValidation:rule="self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && !format.datetime().validate(self).hasValue()",message="must be a time such as 2027-01-31T09:00:00Z or 2027-01-31T10:00:00+01:00"
type Time string

// Parse returns the start of the second that t names, or the zero time if t is empty.
func (t Time) Parse() (time.Time, error) {
	if t == "" {
		return time.Time{}, nil
	}
	at, err := time.Parse(time.RFC3339, string(t))
	if err != nil {
		return time.Time{}, fmt.Errorf("%q is not a time such as 2027-01-31T09:00:00Z", string(t))
	}
	return at.UTC().Truncate(time.Second), nil
}

// NewTime formats t, cut to whole seconds.
func NewTime(t time.Time) Time {
	return Time(t.UTC().Format(time.RFC3339))
}
