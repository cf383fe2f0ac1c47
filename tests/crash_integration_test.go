//go:build integration

package tests

import "testing"

func TestAHundredKillsHideNoCallAndSpendNoApprovalTwice(t *testing.T) { killGatewaysUnderLoad(t, 100) }
