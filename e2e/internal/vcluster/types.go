package vcluster

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type vCluster struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ControlPlaneEndpoint struct {
			Host string `json:"host"`
			Port int32  `json:"port"`
		} `json:"controlPlaneEndpoint"`
		HelmRelease struct {
			Chart struct {
				Repo    string `json:"repo"`
				Version string `json:"version"`
			} `json:"chart"`
			Values string `json:"values"`
		} `json:"helmRelease"`
	} `json:"spec"`
	Status status `json:"status"`
}

type status struct {
	Ready              bool        `json:"ready"`
	Initialized        bool        `json:"initialized"`
	Phase              string      `json:"phase"`
	Reason             string      `json:"reason,omitempty"`
	Message            string      `json:"message,omitempty"`
	ObservedGeneration int64       `json:"observedGeneration,omitempty"`
	Conditions         []condition `json:"conditions,omitempty"`
}

type condition struct {
	Type               string                 `json:"type"`
	Status             metav1.ConditionStatus `json:"status"`
	Severity           string                 `json:"severity,omitempty"`
	Reason             string                 `json:"reason,omitempty"`
	Message            string                 `json:"message,omitempty"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime"`
}

const (
	chartDeployed           = "HelmChartDeployed"
	kubeconfigReady         = "KubeconfigReady"
	controlPlaneInitialized = "ControlPlaneInitialized"
	infrastructureSynced    = "InfrastructureClusterSynced"

	severityError = "Error"
)

func (s *status) index(kind string) int {
	return slices.IndexFunc(s.Conditions, func(c condition) bool { return c.Type == kind })
}

func (s *status) holds(kind string) bool {
	i := s.index(kind)
	return i >= 0 && s.Conditions[i].Status == metav1.ConditionTrue
}

func (s *status) pass(kind string) { s.set(condition{Type: kind, Status: metav1.ConditionTrue}) }

func (s *status) fail(kind, reason, severity, message string) {
	s.set(condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Severity: severity, Message: message})
}

func (s *status) set(c condition) {
	c.LastTransitionTime = metav1.Now()
	i := s.index(c.Type)
	if i < 0 {
		s.Conditions = append(s.Conditions, c)
		return
	}
	if s.Conditions[i].Status == c.Status {
		c.LastTransitionTime = s.Conditions[i].LastTransitionTime
	}
	s.Conditions[i] = c
}

// summarize sets the phase, and the Ready condition, which stays true while a cluster sleeps.
func (s *status) summarize() {
	if i := s.index(kubeconfigReady); i >= 0 {
		ready := s.Conditions[i]
		ready.Type = "Ready"
		s.set(ready)
	}
	if s.Phase, s.Reason, s.Message = "Pending", "", ""; s.Ready {
		s.Phase = "Deployed"
	}
	for _, c := range s.Conditions {
		if c.Severity == severityError {
			s.Phase, s.Reason, s.Message = "Failed", c.Reason, c.Message
		}
	}
}
