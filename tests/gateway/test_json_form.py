from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st

from phrasebar.gateway.json_form import from_json, to_json
from phrasebar.v1.suggestion_pb2 import (
    ReportOutcomesRequest,
    ReportOutcomesResponse,
    SuggestRequest,
    SuggestResponse,
)


def messages(descriptor):
    """Any fields of a message. It fails on a type that the contract did not use before."""

    def values(field):
        one = (
            messages(field.message_type)
            if field.message_type
            else {
                field.TYPE_STRING: st.text(max_size=3),
                field.TYPE_BYTES: st.binary(max_size=4),
                field.TYPE_BOOL: st.booleans(),
                field.TYPE_UINT32: st.integers(0, 2**32 - 1),
                field.TYPE_ENUM: st.integers(0, 9),
                field.TYPE_DOUBLE: st.floats(-1e9, 0),
            }[field.type]
        )
        return st.lists(one, max_size=2) if field.is_repeated else one

    return st.fixed_dictionaries({}, optional={f.name: values(f) for f in descriptor.fields})


def any_of(*kinds):
    return st.one_of(messages(k.DESCRIPTOR).map(lambda fields, k=k: k(**fields)) for k in kinds)


@given(any_of(SuggestRequest, ReportOutcomesRequest), st.booleans())
def test_requests_are_read_from_the_standard_form(request, in_snake_case):
    fields = MessageToDict(request, preserving_proto_field_name=in_snake_case)
    assert from_json(fields, type(request)) == request


@given(any_of(SuggestResponse, ReportOutcomesResponse))
def test_responses_are_written_in_it(response):
    assert to_json(response) == MessageToDict(response, always_print_fields_with_no_presence=True)
