package idp

// NewWithClock lets tests move time instead of waiting.
var NewWithClock = newProvider
