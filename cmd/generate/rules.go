package main

import (
	"strings"

	"fmt"

	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// editSchemas applies edits to a schema and to every schema below it.
func editSchemas(s *extv1.JSONSchemaProps, edits ...func(*extv1.JSONSchemaProps)) {
	for _, edit := range edits {
		edit(s)
	}
	for name, property := range s.Properties {
		editSchemas(&property, edits...)
		s.Properties[name] = property
	}
	if s.Items != nil {
		editSchemas(s.Items.Schema, edits...)
	}
}

// unwrapDescription joins the lines of a comment. kubectl explain wraps them again, and would leave every other one short.
func unwrapDescription(s *extv1.JSONSchemaProps) {
	s.Description = strings.Join(strings.Fields(s.Description), " ")
}

// addTimePattern narrows a time to the spellings that metav1.Time can decode.
//
// The API server's date-time format admits others, and one of those in a status
// would stop the listing of its whole kind. A marker cannot do this, because the
// times in conditions are in Crossplane's types.
func addTimePattern(s *extv1.JSONSchemaProps) {
	if s.Format == "date-time" {
		s.Pattern = `^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`
	}
}

// durationPattern is the pattern in the rule on v1alpha1.Duration.
const durationPattern = `^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$`

// addDurationRules adds the limits on a token's durations, wherever a schema has
// the fields of v1alpha1.TokenSettings.
func addDurationRules(s *extv1.JSONSchemaProps) {
	// A status has fields of the same names, but no rotateAt.
	if _, ok := s.Properties["rotateAt"]; !ok {
		return
	}
	s.XValidations = append(s.XValidations,
		limit("duration", ">=", "30", "duration must be at least 30s"),
		limit("duration", "<=", "3650 * 86400", "duration must be at most 3650d"),
		limit("renewBefore", ">=", "1", "renewBefore must be at least 1s"),
		limitByDuration("renewBefore", "<", "renewBefore must be shorter than duration"),
		limitByDuration("overlap", "<=", "overlap must not be longer than duration"),
	)
}

// addGrantRules adds the limit on a grant's maxDuration.
func addGrantRules(s *extv1.JSONSchemaProps) {
	if _, ok := s.Properties["maxDuration"]; ok {
		s.XValidations = append(s.XValidations, limit("maxDuration", ">=", "30", "maxDuration must be at least 30s"))
	}
}

// addExchangeRules adds the limits on the duration of a TokenExchange.
func addExchangeRules(s *extv1.JSONSchemaProps) {
	if _, ok := s.Properties["trust"]; ok {
		s.XValidations = append(s.XValidations,
			limit("duration", ">=", "30", "duration must be at least 30s"),
			limit("duration", "<=", "3600", "duration must be at most 1h"),
		)
	}
}

// narrowWorkloadRef leaves a TokenConsumer's workloadRef with the one form that it has.
// It shares its Go type with a ControlPlane's consumers, which have two.
func narrowWorkloadRef(s *extv1.JSONSchemaProps) {
	if ref, ok := s.Properties["workloadRef"]; ok {
		delete(ref.Properties, "podSelector")
		ref.Required = []string{"kind", "name"}
		s.Properties["workloadRef"] = ref
	}
}

// limit returns a rule that compares a field with a number of seconds.
func limit(field, operator, limitSeconds, message string) extv1.ValidationRule {
	rule := fmt.Sprintf("%s || %s %s %s", unusable(field), seconds(field), operator, limitSeconds)
	return extv1.ValidationRule{Rule: rule, Message: message, FieldPath: "." + field}
}

// limitByDuration returns a rule that compares a field with the field duration.
func limitByDuration(field, operator, message string) extv1.ValidationRule {
	rule := fmt.Sprintf("%s || %s || %s %s %s", unusable(field), unusable("duration"), seconds(field), operator, seconds("duration"))
	return extv1.ValidationRule{Rule: rule, Message: message, FieldPath: "." + field}
}

// unusable returns CEL that is true if a field is missing or malformed. The limits
// let a malformed value pass, so that the user sees only the plain message of the
// rule on v1alpha1.Duration.
func unusable(field string) string {
	malformed := fmt.Sprintf("!self.%s.matches('%s')", field, durationPattern)
	if field == "duration" {
		// It has a default, so it is never missing.
		return malformed
	}
	return fmt.Sprintf("!has(self.%s) || %s", field, malformed)
}

// seconds returns CEL for a field's value in seconds. CEL's duration() knows no
// years, weeks or days, so the number before each of those is converted apart from the rest.
func seconds(field string) string {
	count := func(unit string) string {
		return fmt.Sprintf("int('0' + self.%s.find('[0-9]+%[2]s').replace('%[2]s', ''))", field, unit)
	}
	rest := fmt.Sprintf("duration('0s' + self.%s.find('[0-9.]+[hms].*')).getSeconds()", field)
	return fmt.Sprintf("((%s * 365 + %s * 7 + %s) * 86400 + %s)", count("y"), count("w"), count("d"), rest)
}
