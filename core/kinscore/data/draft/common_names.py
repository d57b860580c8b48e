"""Common surnames and given names of several countries, less those that are also everyday English words."""

import re

_NAMES = """
smith johnson williams jones miller davis wilson anderson taylor thomas moore martin thompson harris clark
lewis robinson walker allen wright scott adams baker nelson mitchell campbell roberts carter phillips evans
turner parker collins edwards stewart morris murphy rogers morgan cooper peterson bailey kelly howard cox
richardson watson brooks bennett james hughes sanders myers ross powell jenkins perry russell sullivan fisher
henderson coleman simmons patterson reynolds hamilton graham wallace davies clarke lee walsh ryan byrne doyle
murray fraser tremblay gagnon cohen levy friedman katz
muller müller mueller schmidt schneider fischer weber meyer meier maier wagner becker schulz hoffmann schäfer
schaefer koch bauer richter klein schröder schroeder schwarz braun krüger krueger schmitt werner krause huber
keller steiner gruber jansen visser bakker smit vries peeters maes virtanen korhonen
bernard dubois durand leroy moreau laurent lefebvre michel bertrand roux fournier girard dupont lambert
garcia garcía lópez pérez torres flores rivera diaz díaz cruz morales reyes ortiz ramos ruiz moreno romero
castillo mendoza vargas castro silva santos oliveira souza ferreira pereira costa rodrigues almeida
rossi russo ferrari esposito bianchi romano colombo ricci marino greco bruno conti
nowak novak kowalczyk wójcik horvat nagy kovacs kovács toth szabo popov yilmaz kaya demir sahin celik
wang li zhang liu chen yang huang zhao wu zhou xu lin wong chan kim choi jung nguyen tran pham hoang
sato suzuki takahashi tanaka watanabe ito yamamoto nakamura kobayashi kato
patel singh kumar sharma shah gupta reddy rao das devi mehta khan ali ahmed ahmad hassan hussain ibrahim
mohamed mohammed muhammad rahman haddad okafor okoro adeyemi mensah diallo traore mwangi dlamini abebe
john robert michael william david richard joseph charles daniel matthew paul peter george andrew anthony
mary patricia jennifer linda elizabeth barbara susan jessica sarah karen nancy lisa emma anna maria laura
alice jane emily olivia sophie julia hannah marie hans klaus jürgen stefan andreas ursula monika petra jean
pierre jose josé juan carlos luis antonio ana carmen giuseppe marco fatima aisha omar priya wei ivan olga
"""
_LISTED = frozenset(_NAMES.split())
_FORMED = re.compile(
    r"(mc|o')\w{3,}|\w{3,}(sson|[dlnrs]sen|mann|[cdglmnru]ez|sk[iy]|ska|ova?|escu|enko|poulos|ić)"
)


def is_common_name(word: str) -> bool:
    """For a word in lower case. Also one that is formed as surnames are, such as `mcadam` or `kowalski`."""
    return word in _LISTED or bool(_FORMED.fullmatch(word))
