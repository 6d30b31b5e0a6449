from tests.outsiders import OWN

ROUTES = {"data": (OWN, "/data/"), "data-export": (OWN, "/data/export/")}
