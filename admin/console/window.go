package console

import "strconv"

// A window is the part of a whole list that a page shows.
type window[Item any] struct {
	Items           []Item
	From, To, Total int    // counted from 1
	Previous, Next  string // addresses, if there is more that way
}

// windowOn starts at the offset in the query's parameter of that name.
func windowOn[Item any](v *visit, all []Item, parameter string, size int) window[Item] {
	from, _ := strconv.Atoi(v.Param(parameter)) // anything else means the start
	if from < 0 || from >= len(all) {
		from = 0
	}
	to := min(from+size, len(all))
	w := window[Item]{Items: all[from:to], From: from + 1, To: to, Total: len(all)}
	if from > 0 {
		w.Previous = v.With(parameter, strconv.Itoa(max(from-size, 0)))
	}
	if to < len(all) {
		w.Next = v.With(parameter, strconv.Itoa(to))
	}
	return w
}
