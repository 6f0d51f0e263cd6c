package store

// A Dumper can hand over all that it holds.
type Dumper interface{}
