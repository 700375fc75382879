"""A blend's answers for a visitor: each member solves them, and the weights stay as they are."""

from skcf._blend.inputs import side_by_side
from skcf._blend.model import BlendModel
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.visitor import Answerer, Visitor


def answer_for(model: BlendModel, visitor: Visitor) -> Answerer:
    members = {name: member.for_visitor(visitor) for name, member in model.members}
    profiles, combiner, correct = model.profiles.of_visitor(visitor), model.combiner, None
    if model.process is not None:
        posterior = model.posterior
        own = visitor.in_codes_of(posterior.ratings)
        expected = members[model.process_member or ""](own.queries(), "mean").mean
        correct = model.process.for_visitor(posterior, own, expected)

    def answer(queries: Queries, detail: Detail) -> Answers:
        answers = {name: member(queries, combiner.detail) for name, member in members.items()}
        outputs = side_by_side(answers, correct(queries) if correct else None, combiner.stars)
        return model.in_ratings(*combiner.predict(outputs, profiles, queries, None))

    return answer
