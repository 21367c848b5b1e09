"""Columns that may tell who wrote a text. The page groups by one only when it is asked to."""

import re

# A heading is known by its end: "customer" and "customer name" are people, "customer type" is not.
HEADING = re.compile(
    r"""(?x)
    \b(?: account | agent | assignee | assigned(?:\ to)? | author | caller | client | contact
        | creator | customer | doctor | employee | manager | member | owner | participant | patient
        | person | recipient | reporter | requester | respondent | reviewer | sender | student
        | submitter | user
        | address | e?\ ?mail | phone | telephone | mobile | ip | street | zip | postcode | postal
        | handle | login | iban | ssn | passport | dob | surname | nickname
      )(?:\ ?(?:name|id|number|no|code))?$
    | \b(?:first|last|full|given|family|display|screen|your)\ ?name$
    | ^(?:name|from|to|cc)$ | \ by$ | \b(?:birth|born)
    """
)
ADDRESS = re.compile(
    r"""(?xi)
    @\w | :// | \bwww\.                          # an email address, a handle or a link
    | \b(?:\d{1,3}\.){3}\d{1,3}\b | \b[\da-f]{1,4}(?::[\da-f]{0,4}){3}  # a network address
    | \d{5} | \d(?:[ ()./-]{0,2}\d){6}           # an account, a postcode or a telephone number
    | \b[\da-f]{8}-[\da-f]{4}- | \b[\da-f]{16}   # a key
    | \d.*\b(?:street|st|road|rd|avenue|ave|lane|drive|boulevard|blvd|rue|calle)\b
    | (?:straße|strasse|str\.|straat|weg)\ \d
    """
)


def names_people(heading: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    return bool(HEADING.search(" ".join(re.findall(r"[^\W\d_]+", spaced.lower()))))


def is_address(value: str) -> bool:
    return bool(ADDRESS.search(value[:200]))
