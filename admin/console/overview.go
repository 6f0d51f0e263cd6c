package console

func showOverview(v *visit) error { return v.goTo(Path + "people") }
