package idp

var (
	NewWithClock = newProvider // lets tests move time instead of waiting
	GraphURL     = graphURL    // the real hosts cannot be tested over HTTP
)
