package providerconfig

import (
	"errors"
	"time"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

const defaultDuration = 168 * time.Hour

// Timings returns the timings of a token's spec, with the defaults filled in. It fails only on values that admission refuses.
func Timings(s v1alpha1.TokenSettings) (coder.Timings, error) {
	duration, durationErr := parseOr(s.Duration, defaultDuration)
	renewBefore, renewBeforeErr := parseOr(s.RenewBefore, duration/3)
	overlap, overlapErr := parseOr(s.Overlap, coder.DefaultOverlap(renewBefore))
	rotateAt, rotateAtErr := s.RotateAt.Parse()
	revokeAt, revokeAtErr := s.RevokeAt.Parse()
	timings := coder.Timings{
		Duration:             duration,
		RenewBefore:          renewBefore,
		RenewBeforeIsDefault: s.RenewBefore == "",
		Overlap:              overlap,
		RotateAt:             rotateAt,
		RevokeAt:             revokeAt,
	}
	return timings, errors.Join(durationErr, renewBeforeErr, overlapErr, rotateAtErr, revokeAtErr)
}

func parseOr(d v1alpha1.Duration, fallback time.Duration) (time.Duration, error) {
	if d == "" {
		return fallback, nil
	}
	return d.Parse()
}
