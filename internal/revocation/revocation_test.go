package revocation

import (
	"testing"
	"time"

	"github.com/emas/emas/internal/token"
)

var claims = &token.Claims{
	Subject: "usr_1", Audience: "https://a", ClientID: "cli", ID: "t1", Roles: []string{"r0", "r1"},
	SignIn: "s1", Grant: "g1", Epoch: 5, Revision: 50,
}

func TestWhichCutoffsEndAToken(t *testing.T) {
	for cutoff, want := range map[Cutoff]bool{
		Person("usr_1").Below(6): true, Person("usr_1").Below(5): false, Person("usr_2").Below(6): false,
		SignIn("s1").Below(Ever): true, SignIn("s2").Below(Ever): false,
		Grant("https://a", "g1").Below(Ever): true, Grant("https://a", "g2").Below(Ever): false,
		Token("https://a", "t1").Below(Ever): true, Token("https://a", "t2").Below(Ever): false,
		All().Below(51): true, All().Below(50): false,
		Client("cli").Below(51): true, Client("web").Below(51): false,
		Server("https://a").Below(51): true, Server("https://b").Below(51): false,
		Role("r1").Below(51): true, Role("r2").Below(51): false,
		Access("https://a", "r1", "").Below(51): true, Access("https://b", "r1", "").Below(51): false,
		Access("https://a", "r1", "cli").Below(51): true, Access("https://a", "r1", "web").Below(51): false,
	} {
		var set Set
		set.Add(FromProto(cutoff.Proto()))
		if set.Revoked(claims) != want {
			t.Errorf("%+v: revoked = %t", cutoff, !want)
		}
	}
}

func TestTheLatestCutoffWinsInAnyOrder(t *testing.T) {
	var set Set
	set.Add(Person("usr_1").Below(6), Cutoff{Target: Person("usr_1"), Below: 2})
	set.Prune(time.Now().Add(token.MaxLifetime))
	if !set.Revoked(claims) {
		t.Error("an older cutoff undid a newer one, or it was pruned while a token could live")
	}
	set.Prune(time.Now().Add(Retention + time.Minute))
	if set.Revoked(claims) {
		t.Error("the cutoff is kept for ever")
	}
}
