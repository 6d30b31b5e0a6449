from django import template

from orchestration.console import documents, listings, revisions

register = template.Library()
register.filter("whole_document", documents.render_whole)
register.filter("file", documents.of_file)
register.filter("patch", listings.patch)
register.simple_tag(listings.difference, name="difference")
register.simple_tag(revisions.since_rejection, name="since_rejection")
