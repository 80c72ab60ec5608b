package rules

import (
	"strings"
	"testing"
)

func TestSenselessDetectSettingsAreNamed(t *testing.T) {
	for section, says := range map[string]string{
		"ladder: {steps: [block, quota]}":                         "detect.ladder.steps",
		"ladder: {steps: [watch]}":                                "detect.ladder.steps",
		"ladder: {block_for: 1s}":                                 "detect.ladder.block_for",
		"ladder: {ration_rate: 0}":                                "detect.ladder.ration_rate",
		"thresholds: {client: 3}":                                 "detect.thresholds.client",
		"thresholds: {surge_factor: 1}":                           "detect.thresholds.surge_factor",
		"thresholds: {patience: 10ms}":                            "detect.thresholds.patience",
		"shared: {ranges: [100.64/10]}":                           "detect.shared.ranges",
		"local: {scale: 0.5}":                                     "detect.local.scale",
		"memory: 1MiB":                                            "detect.memory",
		"events: [{name: sale, until: tomorrow}]":                 "detect.events[0].until",
		"events: [{until: 2030-01-01T00:00:00Z}]":                 "detect.events[0].name",
		"events: [{name: for ever, until: 2030-01-01T00:00:00Z}]": "31 days",
	} {
		if _, err := Parse("rules.yaml", []byte("detect: {"+section+"}")); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want an error about %s", section, err, says)
		}
	}
}
