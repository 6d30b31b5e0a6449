"""Who may decide what."""

from django.db.models import QuerySet

from approvals.models import Approval, Policy
from tenants.access import RANK, SHARED_ACCOUNT, Caller
from tenants.errors import Forbidden
from tenants.models import Member, Role


def of(kind: str) -> Policy:
    """Read when a vote is cast, so that taking someone's right away applies to requests already open."""
    return Policy.objects.filter(kind=kind).first() or Policy(kind=kind)


def deciders(policy: Policy) -> QuerySet[Member]:
    members = policy.deciders.all() if policy.named_only else Member.objects.all()
    roles = [role for role, rank in RANK.items() if rank >= RANK[policy.role]]
    return members.filter(role__in=roles, user__is_active=True)


def agreed(approval: Approval, policy: Policy) -> dict[int | None, str]:
    """The different people who approved it as it stands and still have the right to, as names by user."""
    votes = approval.votes.filter(revision=approval.revision, approves=True, user__in=deciders(policy).values("user"))
    counted = votes if policy.starter_may_approve else votes.exclude(user=approval.starter_id)
    if policy.quorum > 1:  # it may have voted before the quorum was raised
        counted = counted.exclude(name__startswith=SHARED_ACCOUNT)
    return dict(counted.values_list("user", "name"))


def check_voter(caller: Caller, approval: Approval, policy: Policy, approves: bool) -> None:
    caller.require(Role(policy.role))
    if caller.user_id is None or caller.name.startswith(SHARED_ACCOUNT):
        # Nobody in particular, so it could be one of the others a second time.
        if policy.named_only or (approves and (policy.quorum > 1 or not policy.starter_may_approve)):
            raise Forbidden("The policy needs to know who decides. Sign in to the console, or use your own key.")
    elif policy.named_only and not deciders(policy).filter(user_id=caller.user_id).exists():
        raise Forbidden("The policy for this kind of gate names who may decide, and you are not among them.")
    elif approves and not policy.starter_may_approve and caller.user_id == approval.starter_id:
        raise Forbidden("You started this run, so the policy needs someone else to approve it.")
