package admin

// Offboarding is what the OffboardingService needs.
type Offboarding struct{}
