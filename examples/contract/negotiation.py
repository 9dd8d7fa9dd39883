"""The draft comes back as bytes, and a reviewer approves part of our answer."""

import sandcell
from sandcell.documents import Document

# A script stands in for the supplier's lawyer, who would do this in Word.
SUPPLIER = """
contract.accept(contract.revisions)
contract.replace("monthly in arrears", "monthly in advance")
contract.insert_after("reasonable skill and care", " and in line with good industry practice")
contract.delete(contract.find_one("rights that have accrued").paragraph)
contract.comment("monthly in arrears", "We bill every customer in advance.")
"""
REQUEST = "Take what helps us, restore what they struck, and offer a compromise on invoicing."
ANSWER = {
    "code": """
theirs = [it for it in contract.revisions if it.author == "Supplier's counsel"]
contract.accept([it for it in theirs if "industry practice" in it.text])
contract.reject([it for it in theirs if "accrued" in it.text])
contract.insert_after("in advance", [", from the ", contract.bold("second"), " year"])
contract.reply(contract.comments[-1], "Agreed, once the first year is over.")
contract.replace("thirty (30) days\u2019 written notice", "ten (10) days\u2019 written notice")
""",
    "reply": "I have proposed an answer to each of their changes, and a shorter notice.",
}


def send_to_supplier(pool: sandcell.Pool, draft: bytes) -> bytes:
    theirs = Document(draft, name="msa.docx", author="Supplier's counsel")
    with pool.session(documents={"contract": theirs}) as session:
        (proposal,) = session.run(SUPPLIER).proposals
    returned: bytes = proposal.approve(by="supplier").value["contract"]
    return returned


def answer(pool: sandcell.Pool, returned: bytes) -> bytes:
    documents = {"contract": Document(returned, name="msa.docx", author="Assistant")}
    inbox: list[sandcell.Proposal] = []
    with sandcell.CodeTool(
        pool, documents=documents, replies=True, on_result=lambda it: inbox.extend(it.proposals)
    ) as tool:
        print(f"{tool.context}\n\nRequest: {REQUEST}\n")
        result = tool.call(ANSWER["code"], reply=ANSWER["reply"])
        print(f"Reply: {result.reply or result.text}\n")

    (proposal,) = inbox
    for edit in proposal.edits:
        print(f"Edit {edit.index}\n{edit.diff}")
    # Nobody asked for the shorter notice, so the reviewer leaves that edit out.
    wanted = [it.index for it in proposal.edits if "{+ten+}" not in it.diff]
    proposal.approve(by="reviewer", only=wanted)
    print(f"\nThe reviewer approved edits {wanted}, and the proposal is {proposal.status}.")
    answered: bytes = proposal.value["contract"]
    return answered
