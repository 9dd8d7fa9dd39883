"""A contract is edited in one model call, and then negotiated for a round.

The model is scripted, and each call carries both a script and the reply. Its first attempt names a
target that occurs twice, so the reply, which would have been false, is discarded. It needs
python-docx, only to write the sample agreement.
"""

import argparse
from pathlib import Path

import agreement
import negotiation

import sandcell
from sandcell.documents import Document

REQUEST = "Give us 60 days to pay, cap the interest, and strike the automatic renewal."
CARELESS = {
    "code": 'contract.replace("thirty (30) days", "sixty (60) days")',
    "reply": "I have proposed 60 days to pay.",
}
CAREFUL = {
    "code": """
payment = contract.section("Payment")
term = payment.find_one("within thirty (30) days")
contract.replace(term, "within sixty (60) days")
contract.comment(term, "Our standard payment term.")
contract.insert_after(payment.find_one("8% a year"), ", up to 2% of the invoice")
contract.delete(contract.find_one("renews each year").paragraph)
""",
    "reply": "I have proposed 60 days to pay, a cap on interest, and no automatic renewal.",
}


def take_turn(tool: sandcell.CodeTool, calls: list[dict[str, str]]) -> None:
    """A real model would be sent the request, `tool.description` and `tool.context`."""
    for count, call in enumerate(calls, 1):
        result = tool.call(call["code"], reply=call["reply"])
        if result.reply is not None:
            print(f"Reply: {result.reply}\nModel calls: {count}\n")
            return
        print(f"The reply was discarded, and the model is told:\n\n{result.text}")


def main(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    agreement.write(out / "msa.docx")
    contract = Document(out / "msa.docx", save_as=out / "msa-redline.docx", author="Assistant")
    inbox: list[sandcell.Proposal] = []

    with (
        sandcell.Pool() as pool,
        sandcell.CodeTool(
            pool,
            documents={"contract": contract},
            replies=True,
            on_result=lambda result: inbox.extend(result.proposals),
        ) as tool,
    ):
        print(f"{tool.context}\n\nRequest: {REQUEST}\n")
        take_turn(tool, [CARELESS])
        print("\n== The same request, with an exact target\n")
        take_turn(tool, [CAREFUL])

    (proposal,) = inbox
    print(proposal.diff)
    proposal.approve(by="reviewer")
    print(f"\nThe proposal is {proposal.status}: {proposal.value['contract']}")

    print("\n-- The supplier's answer comes back\n")
    with sandcell.Pool() as pool:
        returned = negotiation.send_to_supplier(pool, (out / "msa-redline.docx").read_bytes())
        (out / "msa-returned.docx").write_bytes(returned)
        (out / "msa-answered.docx").write_bytes(negotiation.answer(pool, returned))
    print(f"Both versions are in {out}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="out/contract", help="folder for the results")
    main(parser.parse_args().out)
