package console

// A chart is bars in a box of 100 by 100, which the page stretches.
type chart struct {
	Title, Figure, Note string
	Top, First, Last    string // the axes' labels
	Tone                string // a class of the stylesheet
	Bars                []bar
}

type bar struct {
	Label               string
	value               float64
	X, Y, Width, Height float64
}

// layOut places the bars in that many slots, from the right, and returns the value at the top of the box.
func (c *chart) layOut(slots int) (top float64) {
	var highest float64
	for _, b := range c.Bars {
		highest = max(highest, b.value)
	}
	top = roundAbove(highest)
	slot := 100 / float64(slots)
	for i := range c.Bars {
		b := &c.Bars[i]
		b.X, b.Width = slot*(float64(slots-len(c.Bars)+i)+0.14), slot*0.72
		if b.value > 0 {
			b.Height = max(100*b.value/top, 1) // or one among thousands would look like none
		}
		b.Y = 100 - b.Height
	}
	return top
}

// roundAbove returns the first of 1, 2, 5, 10, 20 and so on that is at least value.
func roundAbove(value float64) float64 {
	for power := 1.0; ; power *= 10 {
		for _, step := range []float64{1, 2, 5} {
			if step*power >= value {
				return step * power
			}
		}
	}
}
